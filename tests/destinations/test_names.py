import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys
from tests.destinations.support import NOW, append, hashed, marker

ODD = [
    "select",
    'a "b" c',
    "it's",
    "100%",
    "%s",
    "%(x)s",
    "?",
    "$1",
    "a\\",
    "a;--",
    " x ",
    "é表\n",
    "{x}",
    ".x",
]


def test_any_text_is_a_table_name(destination):
    for name in [*ODD, "a.b", "a.b.c", 'x"y.z', "temp.t", "dest.t", "pg_class", "_filedge", "É", "é"]:
        with destination.open(name) as table:
            with table.transaction():
                append(table, {"id": [1]}, name)
                table.mark([(None, marker(name))])
            assert (table.rows_by_hash(), list(table.markers())) == ({name: 1}, [name])


def test_any_text_is_a_column_name(destination):
    names = [*ODD, "a.b", "rowid", "_id", "xmin", "", "c0", "s", "t", "w", "É", "é"]
    rows = pa.table({name: [place] for place, name in enumerate(names)})
    destination.load(rows)
    destination.load(rows, "b")
    assert [row[:-2] for row in destination.sql("select * from items")] == [tuple(range(len(names)))] * 2
    with destination.open() as table, table.transaction():
        assert [column.name for column in table.columns()][: len(ODD)] == ODD
        table.prepare(rows.schema)
        change = hashed(rows, "c").append_column(DELETE_COLUMN, [[False]])
        table.apply([change], ChangeKeys(tuple(names[1:]), "select"), NOW)
        assert table.rows_by_hash() == {"c": 1}


def test_long_names_stay_apart(destination):
    one, two = "é" * 40 + "1", "é" * 40 + "2"
    for name in (one, two, one):
        destination.load({one: [1], two: [2]}, name=name)
    with destination.open(one) as table:
        assert table.row_count() == 2
        assert len({column.name for column in table.columns()}) == 4


def test_case_follows_the_database(destination):
    for name in ("Orders", "orders"):
        with destination.open(name) as table, table.transaction():
            append(table, {"id": [1]}, name)
            table.mark([(None, marker(name))])
    with destination.open("Orders") as table:
        expected = {"Orders"} if destination.kind == "postgres" else {"Orders", "orders"}
        assert set(table.markers()) == set(table.rows_by_hash()) == expected


def test_column_case_follows_the_database(file):
    file.load({"Id": [1]})
    assert file.load({"ID": [2]}) == []
    with pytest.raises(BadInput, match="'id' and 'ID' are the same column name"):
        file.load({"id": [1], "ID": [2]}, name="other")


def test_a_dot_names_a_schema_where_there_are_schemas(destination):
    destination.load({"id": [1]}, name="sales.orders")
    source = '"sales.orders"' if destination.kind == "sqlite" else "sales.orders"
    assert destination.sql(f"select id from {source}") == [(1,)]


def test_the_default_schema_may_be_spelled_out(destination):
    with destination.open() as table, table.transaction():
        table.mark([(None, marker("a"))])
    with destination.open(
        destination.pick(duckdb="MAIN.items", postgres="public.items", sqlite="ITEMS")
    ) as table:
        assert list(table.markers()) == ["a"]


@pytest.mark.parametrize("name", ["_source_file_hash", "_ingested_at", "a\0b"])
def test_reserved_column_names(destination, name):
    with destination.open() as table, pytest.raises(BadInput, match="schema_mismatch"), table.transaction():
        table.prepare(pa.schema({name: pa.string()}))


@pytest.mark.parametrize("name", ["", "a\0", "_filedge_markers", "main._FILEDGE_markers"])
def test_reserved_table_names(file, name):
    with pytest.raises(ConfigError):
        file.open(name)
