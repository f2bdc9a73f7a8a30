import pyarrow as pa
import pytest

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys
from tests.destinations.support import NOW, Destination, append, committing, hashed, marker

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
            with committing(table) as staging:
                append(staging, {"id": [1]}, name)
                staging.commit([(None, marker(name))])
            assert (table.rows_by_hash(), list(table.markers())) == ({name: 1}, [name])


def test_any_text_is_a_column_name(destination):
    names = [*ODD, "a.b", "rowid", "_id", "xmin", "", "c0", "s", "t", "w", "É", "é"]
    rows = pa.table({name: [place] for place, name in enumerate(names)})
    destination.load(rows)
    destination.load(rows, "b")
    assert [row[:-2] for row in destination.sql("select * from items")] == [tuple(range(len(names)))] * 2
    with destination.open() as table, committing(table) as staging:
        assert [column.name for column in table.columns()][: len(ODD)] == ODD
        change = hashed(rows, "c").append_column(DELETE_COLUMN, [[False]])
        staging.stage(rows.schema, [change], NOW, ChangeKeys(tuple(names[1:]), "select"))
        assert table.rows_by_hash() == {"c": 1}


def test_long_names_stay_apart(destination):
    one, two = "é" * 40 + "1", "é" * 40 + "2"
    for name in (one, two, one):
        destination.load({one: [1], two: [2]}, name=name)
    with destination.open(one) as table:
        assert table.row_count() == 2
        assert len({column.name for column in table.columns()}) == 4


def test_a_tables_name_may_be_in_any_case(destination):
    for name in ("Orders", "orders", "ORDERS"):
        with destination.open(name) as table, committing(table) as staging:
            append(staging, {"id": [1]}, name)
            staging.commit([(None, marker(name))])
    with destination.open("Orders") as table:
        assert set(table.markers()) == set(table.rows_by_hash()) == {"Orders", "orders", "ORDERS"}
    destination.sql('drop table "Orders"')
    with destination.open("orders") as table:
        assert len(table.markers()) == 3


def test_column_case_follows_the_database(file):
    file.load({"Id": [1]})
    file.load({"ID": [2]})
    with pytest.raises(BadInput, match="'id' and 'ID' are the same column name"):
        file.load({"id": [1], "ID": [2]}, name="other")


def test_a_dot_names_a_schema_where_there_are_schemas(destination):
    destination.load({"id": [1]}, name="sales.orders")
    source = '"sales.orders"' if destination.kind == "sqlite" else "sales.orders"
    assert destination.sql(f"select id from {source}") == [(1,)]


def test_the_default_schema_may_be_spelled_out(destination):
    with destination.open() as table, committing(table) as staging:
        staging.commit([(None, marker("a"))])
    with destination.open(
        destination.pick(duckdb="MAIN.items", postgres="public.items", sqlite="Main.ITEMS")
    ) as table:
        assert list(table.markers()) == ["a"]


@pytest.mark.parametrize("name", ["_source_file_hash", "_ingested_at", "a\0b"])
def test_reserved_column_names(destination, name):
    with (
        destination.open() as table,
        pytest.raises(BadInput, match="schema_mismatch"),
        committing(table) as staging,
    ):
        staging.stage(pa.schema({name: pa.string()}), [], NOW)


@pytest.mark.parametrize("name", ["", "a\0", "_filedge_markers", "main._FILEDGE_markers"])
def test_reserved_table_names(file, name):
    with pytest.raises(ConfigError):
        file.open(name)


def test_a_sqlite_table_with_main_in_its_own_name_keeps_its_markers(tmp_path):
    file = Destination(DatabaseConnector(type="sqlite", path=str(tmp_path / "dest.db")))
    with file.open() as table, committing(table) as staging:
        append(staging, {"id": [1]})
        staging.commit([(None, marker("a"))])
    file.sql(
        'alter table items rename to "main.items"', "update _filedge_markers set table_name = 'main.items'"
    )
    with file.open("main.items") as table:
        assert (list(table.markers()), table.row_count()) == (["a"], 1)
    file.sql('drop table "main.items"')
    with file.open("main.items") as table:
        assert list(table.markers()) == ["a"]


def test_markers_are_found_under_another_search_path(server):
    with server.open("sales.items") as table, committing(table) as staging:
        append(staging, {"id": [1]})
        staging.commit([(None, marker("a"))])
    other = Destination(
        DatabaseConnector(type="postgres", url=f"{server.connector.url}?options=-csearch_path%3Dsales")
    )
    with other.open("items") as table:
        assert list(table.markers()) == ["a"]


def duck(path):
    return {"type": "duckdb", "path": path}


def pg(url):
    return {"type": "postgres", "url": url}


@pytest.mark.parametrize(
    "one, other, same",
    [
        ((duck("w.db"), "t"), (duck("x/../w.db"), "MAIN.T"), True),
        (
            ({"type": "sqlite", "path": "w.db"}, "t"),
            ({"type": "sqlite", "url": "sqlite:///w.db"}, "main.t"),
            True,
        ),
        (
            (pg("postgres://a:b@localhost/d"), "t"),
            (pg("postgresql+psycopg://c@127.0.0.1:5432/d"), "public.T"),
            True,
        ),
        (
            (pg("postgres://localhost/d?options=-csearch_path%3Ds"), "t"),
            (pg("host=localhost dbname=d"), "s.t"),
            True,
        ),
        ((duck("w.db"), "t"), (duck("v.db"), "t"), False),
        ((duck("w.db"), "t"), (duck("w.db"), "s.t"), False),
        ((pg("postgres://localhost/d"), "t"), (pg("postgres://localhost/e"), "t"), False),
        (
            (pg("postgres://localhost/d?options=-csearch_path%3Ds"), "t"),
            (pg("postgres://localhost/d"), "t"),
            False,
        ),
    ],
)
def test_two_entries_may_not_spell_one_table(tmp_path, one, other, same):
    entries = {
        name: {"dir": name, "connector": connector, "dest_table": table}
        for name, (connector, table) in (("a", one), ("b", other))
    }
    project = Project.model_validate({"rivet": entries})
    if same:
        with pytest.raises(ConfigError, match="a and b both write the table"):
            project.anchored(tmp_path)
    else:
        assert list(project.anchored(tmp_path).entries) == ["a", "b"]
