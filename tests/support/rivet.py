"""Rivet exports for tests: a builder that needs no binary, and a driver for the real one.

The builder hashes cell by cell and shares no code with the package, so that each checks the other.
"""

import base64
import hashlib
import itertools
import json
import operator
import os
import re
import struct
import subprocess
from datetime import UTC, datetime, timedelta
from functools import reduce
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
import yaml

from tests.support.tools import PEERS, program

_TICKS = itertools.count(1)
_TYPES = {
    pa.bool_(): ("Boolean", struct.Struct("<?").pack),
    pa.int32(): ("Int32", struct.Struct("<i").pack),
    pa.int64(): ("Int64", struct.Struct("<q").pack),
    pa.float64(): ("Float64", struct.Struct("<d").pack),
    pa.string(): ("Utf8", str.encode),
    pa.binary(): ("Binary", bytes),
}


def fingerprint(content):
    return f"xxh3:{xxhash.xxh3_64_hexdigest(content)}"


def orders(ids, note="note"):
    """A small table with the columns `id` and `note`."""
    return pa.table(
        {"id": pa.array(ids, pa.int64()), "note": pa.array([f"{note} {i}" for i in ids], "string")}
    )


class Export:
    """One prefix. Each call writes a run that ends after all before it, and returns its manifest's path.

    Rows are tables of booleans, 32- and 64-bit integers, doubles, text and binary; each table is one part.
    """

    def __init__(self, path, name="orders", table="orders"):
        self.path, self.name, self.table = Path(path), name, table

    def full(self, *tables, **options):
        return self.write(tables, "chunked" if len(tables) > 1 else "full", **options)

    def incremental(self, *tables, low=None, high=None, **options):
        return self.write(tables, "incremental", low=low, high=high, key="id", **options)

    def keyset(self, *tables, low, high, **options):
        return self.write(tables, "keyset", low=low, high=high, key="id", **options)

    def unit(self, number, *tables, lo=None, hi=None, **options):
        """One unit of a split."""
        window = {"key_column": "id", "lo": _text(lo), "hi": _text(hi)}
        return self.write(
            tables, "chunked", export_name=f"{self.name}#{number}", split_window=window, **options
        )

    def baseline(self, *tables, **options):
        name = f"{self.name}__snapshot_public.{self.table}"
        return Export(self.path / "snapshot", self.name, self.table).full(
            *tables, export_name=name, **options
        )

    def changes(self, *events, engine="postgres", **options):
        """A CDC run of `orders` rows, from events `(op, position, id, note)`. A text position is an LSN."""
        positions = [json.dumps({"lsn": at} if isinstance(at, str) else at) for _, at, _, _ in events]
        columns = {
            "__op": [event[0] for event in events],
            "__pos": positions,
            "__seq": [positions[:index].count(at) for index, at in enumerate(positions)],
            "id": [event[2] for event in events],
            "note": pa.array([event[3] for event in events], pa.string()),
        }
        table = f"public.{self.table}"
        source = {"engine": engine, "schema": None, "table": table, "extraction": {"strategy": "cdc"}}
        fields = {"mode": "cdc", "source": source, "export_name": table, "schema_fingerprint": ""}
        return self.write([pa.table(columns)] if events else [], "cdc", **fields | options)

    def write(self, tables, strategy, *, low=None, high=None, key=None, xor=False, seal=True, **fields):
        """`fields` go into the manifest as they are. With `format="csv"` the parts are CSV."""
        self.path.mkdir(parents=True, exist_ok=True)
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_TICKS))
        run_id = f"{fields.get('export_name', self.name)}_{started:%Y%m%dT%H%M%S}.000_1"
        stem = re.sub(r"[^A-Za-z0-9._-]", "-", run_id)
        kind = fields.get("format", "parquet")
        parts = [self._part(f"{stem}_{n}.{kind}", n, table) for n, table in enumerate(tables, 1)]
        extraction = {"strategy": strategy, "cursor_low": _text(low), "cursor_high": _text(high)}
        manifest = {
            "manifest_version": 1,
            "run_id": run_id,
            "export_name": self.name,
            "export_family": self.name,
            "mode": "batch",
            "started_at": started.isoformat(),
            "finished_at": (started + timedelta(seconds=30)).isoformat(),
            "status": "success",
            "source": {
                "engine": "postgres",
                "schema": "public",
                "table": self.table,
                "extraction": extraction,
            },
            "destination": {"kind": "local", "uri": "file:///exports"},
            "format": kind,
            "compression": "zstd" if kind == "parquet" else "none",
            "schema_fingerprint": _schema_fingerprint(tables),
            "row_count": sum(map(len, tables)),
            "part_count": len(parts),
            "parts": parts,
        }
        if tables and kind == "parquet":
            manifest["column_checksums"] = _checksums(pa.concat_tables(tables), key, xor)
            manifest["checksum_key_column"] = key
            manifest["checksum_render"] = None if xor else "xxh3-64-sum-v2"
        manifest |= fields
        path = self.path / f"manifest-{stem}.json"
        path.write_text(json.dumps(manifest, indent=2))
        if manifest["status"] != "running":
            (self.path / "manifest.json").write_bytes(path.read_bytes())
            if manifest["status"] != "success":
                (self.path / "_SUCCESS").unlink(missing_ok=True)
            elif seal:
                self.seal()
        return path

    def seal(self):
        (self.path / "_SUCCESS").write_text(fingerprint((self.path / "manifest.json").read_bytes()) + "\n")

    def _part(self, name, number, table):
        path = self.path / name
        if name.endswith(".csv"):
            rows = [table.column_names, *(row.values() for row in table.to_pylist())]
            path.write_bytes("".join(",".join(map(_csv_field, row)) + "\n" for row in rows).encode())
        else:
            pq.write_table(table, path, compression="zstd")
        return {"part_id": number, "path": name, "rows": len(table), "status": "committed", **_claims(path)}


def parts_of(manifest):
    return [manifest.parent / part["path"] for part in json.loads(manifest.read_text())["parts"]]


def edit(manifest, change):
    """Change a run's manifest, with all its copies and the seal, as a faulty writer would have."""
    before = manifest.read_bytes()
    document = json.loads(before)
    change(document)
    for copy in manifest.parent.glob("manifest*.json"):
        if copy.read_bytes() == before:
            copy.write_text(json.dumps(document, indent=2))
            if copy.name == "manifest.json":
                Export(manifest.parent).seal()


def replace_part(manifest, content, index=0):
    """Put a table, or bytes, in a part's place, and make its size and hashes agree."""
    path = parts_of(manifest)[index]
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        pq.write_table(content, path, compression="zstd")
    edit(manifest, lambda document: document["parts"][index].update(_claims(path)))


def remove_run(manifest):
    for path in [*parts_of(manifest), manifest]:
        path.unlink()


def flip_byte(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    path.write_bytes(content)


def _text(bound):
    return None if bound is None else str(bound)


def _csv_field(value):
    text = "" if value is None else str(value)
    return '"' + text.replace('"', '""') + '"' if value == "" or re.search('[",\r\n]', text) else text


def _claims(path):
    content = path.read_bytes()
    md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
    return {"size_bytes": len(content), "content_fingerprint": fingerprint(content), "content_md5": md5}


def _schema_fingerprint(tables):
    lines = sorted((field.name, _TYPES[field.type][0]) for table in tables[:1] for field in table.schema)
    return fingerprint("".join(f"{name}\t{kind}\n" for name, kind in lines).encode())


def _checksums(table, key, xor):
    def cells(name):
        encode = _TYPES[table[name].type][1]
        return [None if value is None else encode(value) for value in table[name].to_pylist()]

    keys = [cell or bytes(8) for cell in cells(key)] if key else [b""] * len(table)
    entries = []
    for name in sorted(set(table.column_names) - {"__op", "__pos", "__seq"}):
        pairs = zip(keys, cells(name), strict=True)
        hashes = [xxhash.xxh3_64_intdigest(key + cell) for key, cell in pairs if cell is not None]
        total = reduce(operator.xor, hashes, 0) if xor else sum(hashes) % 2**64
        entries.append({"name": name, "checksum": str(total)})
    return entries


MODES = {
    "full": {"mode": "full"},
    "chunked": {"mode": "chunked", "chunk_column": "id", "chunk_size": 700},
    "keyset": {"mode": "chunked", "chunk_by_key": "id", "chunk_size": 700},
    "keyset_incremental": {
        "mode": "chunked",
        "chunk_by_key": "id",
        "chunk_size": 700,
        "chunk_checkpoint": True,
        "keyset_incremental": True,
    },
    "incremental": {"mode": "incremental", "cursor_column": "updated_at"},
    "partitioned": {"mode": "full", "partition_by": "updated_at", "partition_granularity": "day"},
    "cdc": {"mode": "cdc"},
}
COLUMNS = {
    "id": ("bigint primary key", "i"),
    "small": ("smallint", "nullif(i % 7 - 3, 0)"),
    "qty": ("integer", "nullif(i * 37 % 1000 - 500, 18)"),
    "weight": ("real", "i / 7.0"),
    "ratio": ("double precision", "(i - 30) / 8.0 * 10 ^ (i % 40 - 20)"),
    "paid": ("boolean", "case when i % 5 > 0 then i % 2 = 0 end"),
    "amount": ("numeric(12, 2)", "nullif(i % 90, 4) * 12.37 - 200"),
    "huge": ("numeric(50, 4)", "(i - 9) * 123456789012345678901234567890123456.7891"),
    "due_on": ("date", "date '1969-12-20' + i * 7"),
    "placed_at": ("timestamp", "timestamp '2024-02-29' + i * interval '1.00025 s'"),
    "updated_at": ("timestamptz", "timestamptz '2024-03-01 00:00+00' + i * interval '2 min'"),
    "opens": ("time", "time '00:00' + i * interval '1.5 s'"),
    "note": ("text", """(array['café', '東京', null, '', e'a,"b"\\nc', e'x\\ry', 'Київ 🚀'])[i % 7 + 1]"""),
    "attrs": ("jsonb", "jsonb_build_object('n', i, 'tags', array['é', null])"),
    "mood": ("mood", "(array['calm', 'cross', null])[i % 3 + 1]::mood"),
    "lead": ("interval", "i * interval '25 hours'"),
    "ref": ("uuid", "case when i % 11 > 0 then md5(i::text)::uuid end"),
    "blob": ("bytea", "case when i % 4 > 0 then substr(decode(md5(i::text), 'hex'), 1, i % 3) end"),
    "sizes": ("integer[]", "case i % 3 when 0 then array[i, null] when 1 then '{}' end"),
    "tags": ("text[]", "case when i % 4 > 0 then array['é', null, '', i::text] end"),
}


class RealRivet:
    """The real `rivet`, exporting a Postgres table `orders` that has every type it hashes."""

    def __init__(self, postgres_url, home, columns=tuple(COLUMNS)):
        self.binary = program("rivet", PEERS)
        self.url, self.home, self.columns = postgres_url, Path(home), columns
        self.home.mkdir(parents=True, exist_ok=True)
        self.sql("create type mood as enum ('calm', 'cross')")
        self.sql(f"create table orders ({', '.join(f'{name} {COLUMNS[name][0]}' for name in columns)})")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        """A server has few replication slots, and tests share it."""
        slots = "pg_replication_slots where database = current_database()"
        self.sql(f"select pg_drop_replication_slot(slot_name) from {slots}")

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def insert(self, first, last):
        values = ", ".join(COLUMNS[name][1] for name in self.columns)
        self.sql(f"insert into orders select {values} from generate_series({first}, {last}) i")

    def export(self, mode, name=None, **options):
        """Run once in one of `MODES`, and return the prefix. `options` are keys of Rivet's export config."""
        name = name or mode
        export = {"name": name, "table": "public.orders", "format": "parquet", **MODES[mode], **options}
        path = f"{name}/{{partition}}" if mode == "partitioned" else name
        export["destination"] = {"type": "local", "path": str(self.home / path)}
        if mode == "cdc":
            slot = f"{name}_{self.url[-32:]}"
            export["cdc"] = {"initial": "snapshot", "slot": slot, "checkpoint": f"{name}.checkpoint"}
        self.call("run", "--config", self.configure(export))
        return self.home / name

    def configure(self, *exports):
        source = {"type": "postgres", "url_env": "SOURCE_URL", "environment": "local"}
        path = self.home / "rivet.yaml"
        path.write_text(yaml.safe_dump({"source": source, "exports": list(exports)}))
        return path

    def lose_state(self):
        for path in self.home.glob(".rivet_state.db*"):
            path.unlink()

    def call(self, *arguments):
        environment = {**os.environ, "SOURCE_URL": self.url}
        argv = [self.binary, "--no-notify", *arguments]
        done = subprocess.run(
            argv, cwd=self.home, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
