"""The seeded rows that every tool loads, and the check that a table holds exactly those."""

from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.processes import Failed

SEED = 20260601
FIRST_ID = 100_000_000


class Column(NamedTuple):
    declared: str
    sql_type: str
    value: str


def _draw(stream: int, below: int) -> str:
    return f"(hash(xor(hash(i), {SEED + stream}::ubigint)) % {below})::bigint"


def _pick(stream: int, choices: str) -> str:
    words = choices.split("|")
    literals = ", ".join("'" + word.replace("'", "''") + "'" for word in words)
    return f"[{literals}][1 + {_draw(stream, len(words))}]"


_GIVEN = "Ada|Björn|Chen|Dana|Elif|Farid|Grace|Hugo|Inès|Jamal|Kofi|Lena|Mateo|Noor|Olga|Priya|Ravi"
_FAMILY = "Adams|Bauer|Costa|Dubois|Evans|García|Haddad|Ito|Jones|Kim|López|O'Neil|Patel|Smith|王"
_NOTES = (
    "leave at the front desk|gift wrap|call first, then ring twice|repeat order|collect in store|express"
    '|replaces the 27" model|invoice to head office|deliver after 5 pm|fragile|livraison à domicile|on hold'
)
COLUMNS = {
    "order_id": Column("integer", "bigint", f"{FIRST_ID} + i"),
    "quantity": Column("integer", "bigint", f"1 + {_draw(1, 40)} * {_draw(2, 25)}"),
    "customer": Column("string", "varchar", f"{_pick(3, _GIVEN)} || ' ' || {_pick(4, _FAMILY)}"),
    "note": Column(
        "string",
        "varchar",
        f"if({_draw(5, 10)} = 0, null, {_pick(6, _NOTES)} || ' ref ' || {_draw(7, 10**6)})",
    ),
    "amount": Column("float", "double", f"({_draw(8, 500_000)} - 20000) / 100"),
    "paid": Column("boolean", "boolean", f"{_draw(9, 10)} < 7"),
    "due_on": Column("date", "date", f"date '2024-01-01' + {_draw(10, 1100)}::integer"),
    "placed_at": Column(
        "timestamp", "timestamp", f"make_timestamp((1704067200 + {_draw(11, 8 * 10**7)}) * 1000000)"
    ),
}
OPTIONAL = ("note",)
SQL_TYPES = {name: column.sql_type for name, column in COLUMNS.items()}

Sums = dict[str, int]


def generated(first: int, count: int) -> str:
    """A query for some of the rows. Each depends only on its number and the seed."""
    values = ", ".join(f"{column.value} as {name}" for name, column in COLUMNS.items())
    return f"select {values} from range({first}, {first + count}) numbers(i)"


def connect(path: Path | None = None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path or ":memory:", read_only=bool(path))
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    return connection


def sums(connection: duckdb.DuckDBPyConnection, relation: str) -> Sums:
    """The count, and a sum of hashes for each column. Each hash has the row's id, so traded values show."""
    cells = (f"sum(hash(order_id::bigint, {name}::{kind}))" for name, kind in SQL_TYPES.items())
    (found,) = connection.execute(f"select count(*), {', '.join(cells)} from {relation}").fetchall()
    return dict(zip(["rows", *COLUMNS], found, strict=True))


def check(expected: Sums, relation: str, database: Path | None = None) -> None:
    """Raise `Failed` unless a relation, in a DuckDB file if one is given, holds the expected rows."""
    try:
        with connect(database) as connection:
            found = sums(connection, relation)
    except duckdb.Error as error:
        raise Failed(f"its rows cannot be read: {error}") from None
    if found["rows"] != expected["rows"]:
        raise Failed(f"loaded {found['rows']:,} rows, not {expected['rows']:,}")
    if wrong := [name for name in COLUMNS if found[name] != expected[name]]:
        raise Failed(f"loaded wrong values in {', '.join(wrong)}")
