"""Tables that the real Filedge made."""

import subprocess
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
import yaml

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys, RowKey
from tests.destinations.support import NOW, append, committing, hashed, marker
from tests.support.tools import PEERS, program

TYPES = {
    "id": "integer",
    "Name": "string",
    "price": "float",
    "paid": "boolean",
    "due": "date",
    "seen": "timestamp",
}
SEEN = datetime(2026, 5, 25, 10, 0, tzinfo=UTC)


def run_filedge(destination, folder, name, content, **settings):
    connector = destination.pick(
        duckdb={"path": destination.connector.path},
        sqlite={"url": f"sqlite:///{destination.connector.path}"},
        postgres={"url": destination.connector.url},
    )
    config = {
        "format": "csv",
        "dest_table": "orders",
        "connector": {"type": destination.kind, **connector},
        "columns": [{"source": column, "dest": column, "type": kind} for column, kind in TYPES.items()],
        **settings,
    }
    for made in ("landing", "warehouse"):
        (folder / made).mkdir(exist_ok=True)
    (folder / "landing" / name).write_text(content)
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(config))
    arguments = [
        "run",
        "--dir",
        "landing",
        "--config",
        "pipeline.yaml",
        "--audit-db-url",
        "sqlite:///audit.db",
    ]
    done = subprocess.run([program("filedge", PEERS), *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def row(key, name="x", seen=SEEN):
    values = {"id": key, "Name": name, "price": 1.5, "paid": True, "due": date(2026, 5, 1), "seen": seen}
    return pa.Table.from_pylist([values])


def line(key, seen="2026-05-25T10:00:00Z"):
    return f"{key},x,1.5,true,2026-05-01,{seen}"


def test_our_rows_are_as_filedges_and_it_can_carry_on(destination, tmp_path):
    header = ",".join(TYPES)
    run_filedge(destination, tmp_path, "1.csv", f"{header}\n{line(1)}\n")
    with destination.open("orders") as table:
        before = table.columns()
        assert list(table.rows_by_hash().values()) == [1]
    in_tokyo = row(2).cast(row(2).schema.set(5, pa.field("seen", pa.timestamp("us", "Asia/Tokyo"))))
    destination.load(in_tokyo, "ours", "orders")
    with pytest.raises(BadInput, match="'paid' is"):
        destination.load(row(3).set_column(3, "paid", [["yes"]]), name="orders")
    if destination.kind != "sqlite":
        with pytest.raises(BadInput, match=r"column 'id': .*32-bit"):
            destination.load(row(2**31), name="orders")
    run_filedge(destination, tmp_path, "3.csv", f"{header}\n{line(3)}\n")

    rows = destination.sql("select * from orders order by _id")
    assert [found[:2] for found in rows] == [(1, 1), (2, 2), (3, 3)]
    assert rows[0][2:-2] == rows[1][2:-2]
    assert rows[1][-1] == destination.pick(
        duckdb=NOW.replace(tzinfo=None), sqlite=NOW.isoformat(), postgres=NOW
    )
    with destination.open("orders") as table:
        assert table.columns() == before
    with destination.open("orders") as table, committing(table) as staging:
        staging.remove([RowKey("ours")])
        append(staging, row(4).append_column("note", [["n"]]))
    assert destination.sql("select id, note from orders order by id") == [(1, None), (3, None), (4, "n")]
    indexes = destination.pick(
        duckdb="index_name from duckdb_indexes()",
        sqlite="name from sqlite_master",
        postgres="indexname from pg_indexes",
    )
    assert ("orders_source_file_hash_idx",) in destination.sql(f"select {indexes}")


def test_changes_apply_over_its_rows_under_its_unquoted_name(destination, tmp_path):
    # Only SQLite keeps the offset, and there the text of 10:00 UTC sorts after that of 11:00 UTC.
    seen = "2026-05-25T12:00:00+02:00" if destination.kind == "sqlite" else "2026-05-25T10:00:00Z"
    content = f"{','.join(TYPES)},op\n{line(1, seen)},c\n{line(2, seen)},c\n{line(3, seen)},c\n"
    operations = {"insert": ["c"], "update": ["u"], "delete": ["d"]}
    cdc = {"keys": ["id"], "sequence_by": "seen", "operation_column": "op", "operations": operations}
    run_filedge(destination, tmp_path, "1.csv", content, dest_table="Orders", write_mode="cdc", cdc=cdc)
    changes = pa.concat_tables(
        [row(key, "new", SEEN.replace(hour=hour)) for key, hour in [(1, 9), (2, 11), (3, 11)]]
    )
    with destination.open("Orders") as table, committing(table) as staging:
        batch = hashed(changes).append_column(DELETE_COLUMN, [[False, False, True]])
        staging.stage(changes.schema, [batch], NOW, ChangeKeys(("id",), "seen"))
        staging.commit([(None, marker("a"))])
    assert destination.sql('select id, "Name" from orders order by id') == [(1, "x"), (2, "new")]

    destination.sql("drop table orders")
    with destination.open("Orders") as table:
        assert list(table.markers()) == ["a"]


def test_times_without_an_offset_go_where_filedge_put_them(destination, tmp_path):
    if destination.kind == "postgres":
        destination.sql(f"alter database {destination.connector.url.rsplit('/', 1)[1]} set timezone = 'UTC'")
    run_filedge(destination, tmp_path, "1.csv", f"{','.join(TYPES)}\n{line(1, '2026-05-25T10:00:00')}\n")
    destination.load(row(2, seen=SEEN.replace(tzinfo=None)), name="orders")
    assert destination.sql("select count(*), count(distinct seen) from orders") == [(2, 1)]
    if destination.kind != "postgres":
        with pytest.raises(BadInput, match="ambiguous_time"):
            destination.load(row(3), name="orders")
