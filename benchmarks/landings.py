"""Landing folders of generated files, each with a sidecar that makes every claim that we check."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import yaml

from benchmarks import rows
from benchmarks.harness import Harness

RECIPES = (__file__, rows.__file__)
DEFINITIONS = 'from filedge_dagster import load_definitions\n\ndefs = load_definitions("filedge.yaml")\n'


class Landing(NamedTuple):
    folder: Path
    format: str
    files: int
    sums: rows.Sums

    @property
    def pattern(self) -> str:
        return f"*.{self.format}"

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob(self.pattern))

    def pipeline(self) -> dict[str, Any]:
        """The settings that Filedge and we share."""
        columns = [
            {"source": name, "dest": name, "type": column.declared, "required": name not in rows.OPTIONAL}
            for name, column in rows.COLUMNS.items()
        ]
        return {
            "format": self.format,
            "dest_table": "orders",
            "source_manifest": "required",
            "columns": columns,
        }

    def write_project(self, folder: Path, **settings: Any) -> None:
        """A filedge.yaml that loads this landing, with default settings, and its definitions.py."""
        project = {"pipelines": {"orders": {"dir": str(self.folder), **self.pipeline()}}, **settings}
        (folder / "filedge.yaml").write_text(yaml.safe_dump(project))
        (folder / "definitions.py").write_text(DEFINITIONS)


def bulk(harness: Harness, times: int = 1) -> Landing:
    return kept(harness, "csv", 8, harness.scaled(250_000) * times)


def small(harness: Harness, times: int = 1) -> Landing:
    return kept(harness, "ndjson", harness.scaled(2_000) * times, 50)


def kept(harness: Harness, kind: str, files: int, rows_each: int) -> Landing:
    """A landing among the harness's inputs, read once so that it is in the page cache for everyone."""
    home, sums = harness.input(
        f"{kind}-{files}x{rows_each}", lambda home: generate(home, kind, files, rows_each).sums, *RECIPES
    )
    landing = Landing(home / "landing", kind, files, sums)
    landing.write_project(home)  # For profiling by hand.
    for path in landing.folder.iterdir():
        _digest(path)
    return landing


def generate(home: Path, kind: str, files: int, rows_each: int) -> Landing:
    """Write `home/landing`. Its sums come from the generator, so no reader of the files is trusted."""
    folder = home / "landing"
    folder.mkdir()
    paths = [folder / f"orders-{number:06}.{kind}" for number in range(files)]
    with rows.connect() as connection:
        if kind == "csv":
            for number, path in enumerate(paths):
                query = rows.generated(number * rows_each, rows_each)
                connection.sql(query).write_csv(str(path), header=True)
        else:
            for path, text in zip(paths, _ndjson(connection, files, rows_each), strict=True):
                path.write_text(text, encoding="utf-8")
        sums = rows.sums(connection, f"({rows.generated(0, files * rows_each)})")
    settled = (time.time() - 3600,) * 2
    for number, path in enumerate(paths):
        sidecar = path.with_name(f"{path.name}.manifest.json")
        sidecar.write_text(json.dumps(_sidecar(path, number * rows_each, rows_each)))
        os.utime(path, settled)
        os.utime(sidecar, settled)
    return Landing(folder, kind, files, sums)


def _ndjson(connection: duckdb.DuckDBPyConnection, files: int, rows_each: int) -> Iterator[str]:
    iso = "select * replace (strftime(placed_at, '%Y-%m-%dT%H:%M:%S') as placed_at)"
    connection.execute(
        f"select to_json(line) from ({iso} from ({rows.generated(0, files * rows_each)})) line"
    )
    while lines := connection.fetchmany(rows_each):
        yield "".join(f"{line}\n" for (line,) in lines)


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _sidecar(path: Path, first: int, count: int) -> dict[str, Any]:
    digest = _digest(path)
    claims = {"manifest_version": "1", "record_count": count, "content_sha256": digest}
    span = {"topic": "orders", "partition": 0, "start_offset": first, "end_offset": first + count - 1}
    statistics = {"rowCount": count, "size": path.stat().st_size}
    return {
        "eventType": "COMPLETE",
        "eventTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_780_000_000 + first // 10)),
        "producer": "https://example.org/order-exporter",
        "run": {"runId": str(uuid.UUID(digest[:32], version=4)), "facets": {"_filedgeManifest": claims}},
        "job": {"namespace": "queue", "name": "shop.orders"},
        "inputs": [{"namespace": "queue", "name": "shop.orders", "facets": {"_sourceRange": span}}],
        "outputs": [
            {"namespace": "file", "name": path.name, "outputFacets": {"outputStatistics": statistics}}
        ],
    }
