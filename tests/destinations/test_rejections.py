"""Whatever a file does to a destination fails that file, in words that quote none of its values."""

import random
import traceback

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from tests.conformance.test_changes import SCHEMA, apply, delivery
from tests.destinations.support import NOW, append, committing, hashed

SECRET = "4111111111111111"


def refusal(call):
    with pytest.raises(BadInput) as raised:
        call()
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return raised.value.detail


@pytest.mark.parametrize("rule", ["unique", "check (length(card) < 5)", "references other (id)"])
def test_a_broken_constraint(destination, rule):
    if destination.kind == "sqlite" and "references" in rule:
        rule = "primary key"
    destination.load({"id": [1]}, name="first")
    destination.sql("create table other (id text primary key)", f"create table items (card text {rule})")
    assert "card" in refusal(lambda: destination.load({"card": [SECRET, SECRET]}))


@pytest.mark.parametrize(
    "values",
    [pa.array([int(SECRET)], pa.timestamp("s")), pa.array([int(SECRET)], pa.time64("us"))],
    ids=["timestamp", "time"],
)
def test_a_value_out_of_range(destination, values):
    assert "column 'v'" in refusal(lambda: destination.load({"v": values}))


@pytest.mark.parametrize("destination", ["duckdb", "postgres"], indirect=True)
def test_malformed_json(destination):
    assert "column 'v'" in refusal(lambda: destination.load({"v": pa.array([f"{{{SECRET}"], pa.json_())}))


def test_a_tie(destination):
    schema = SCHEMA.set(0, pa.field("id", pa.string()))
    tie = delivery("a", (SECRET, int(SECRET), "x"), (SECRET, int(SECRET), "y"), schema=schema)
    with destination.open() as table:
        assert "sequence_by" in refusal(lambda: apply(table, tie, schema=schema))


@pytest.mark.parametrize(
    "body", ["raise 'no %', new.v", "raise 'no %', new.v using errcode = 'XX123'", "perform new.v::int"]
)
def test_a_postgres_triggers_error(server, body):
    server.load({"v": ["1"]})
    server.sql(
        f"create function guard() returns trigger language plpgsql as $$ begin {body}; return new; end $$",
        "create trigger t before insert on items for each row execute function guard()",
    )
    assert "guard()" in refusal(lambda: server.load({"v": [SECRET]}))


@pytest.mark.parametrize("file", ["sqlite"], indirect=True)
@pytest.mark.parametrize("body", ["raise(abort, 'no')", "json_extract('{}', new.v)"])
def test_a_sqlite_triggers_error(file, body):
    file.load({"v": ["1"]})
    file.sql(f"create trigger t before insert on items begin select {body}; end")
    assert "trigger" in refusal(lambda: file.load({"v": [SECRET]}))


def test_a_value_too_large_for_an_index(server):
    server.load({"v": ["1"]})
    server.sql("create index on items (v)")
    assert "index row" in refusal(lambda: server.load({"v": [random.Random(0).randbytes(9000).hex()]}))


@pytest.mark.parametrize("file", ["duckdb"], indirect=True)
def test_large_cells_load_into_duckdb_and_running_out_of_memory_fails_alone(file):
    rng = random.Random(0)

    def load(staging, count):
        batches = (hashed({"v": [rng.randbytes(50_000).hex() for _ in range(100)]}) for _ in range(count))
        staging.stage(pa.schema({"v": pa.string()}), batches, NOW)

    with file.open() as table:
        with pytest.raises(BadInput, match="memory"), committing(table) as staging:
            table._db.execute("SET memory_limit = '4MiB'")
            load(staging, 1)
        table._db.execute("RESET memory_limit")
        with committing(table) as staging:
            load(staging, 30)
        with committing(table) as staging:
            append(staging, {"v": ["x"] * 300_000})
        assert table.row_count() == 303_000
