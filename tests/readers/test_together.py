import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers import reader as reader_module
from filedge_dagster.readers import small_files
from filedge_dagster.readers.contract import TooLarge
from tests.readers.support import columns, parquet_file, reader, rows_of, source

NAMES = ["a", 'b "c"', "d\ne", "f,g", "é"]


def as_csv(pairs):
    return "id,name\n" + "".join('{},"{}"\n'.format(i, name.replace('"', '""')) for i, name in pairs)


def as_ndjson(pairs):
    return "".join(json.dumps({"id": i, "name": name}) + "\n" for i, name in pairs)


@pytest.mark.parametrize(("kind", "write"), [("csv", as_csv), ("ndjson", as_ndjson)])
def test_small_files_share_one_table_in_order(kind, write):
    tables = [[(number, name) for name in NAMES[: 1 + number % 5]] for number in range(60)]
    files = [write(table).encode() for table in tables]
    files[3], files[4], files[5] = files[3][:-1], files[4] + b"\n\n", gzip.compress(files[5])
    readings = reader(format=kind).read_whole([source(file) for file in files])
    assert [rows_of(reading) for reading in readings] == tables
    assert all(reading.table is readings[0].table for reading in readings)
    assert [r.start for r in readings[1:]] == [r.start + r.report.rows for r in readings[:-1]]
    assert readings[0].table.num_rows == sum(map(len, tables))


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("csv", 'id,name\n1,"open\n', 'id,name\n2,closed"\n'),
        ("ndjson", '{"id": 1}{"id":\n', "2}\n"),
        ("ndjson", '{"id": 1, "name": "cu', 't"}\n'),
    ],
)
def test_a_cut_file_cannot_swallow_its_neighbour(kind, first, second):
    good = source((as_csv if kind == "csv" else as_ndjson)([(5, "ok")]))
    results = reader(format=kind).read_whole([good, source(first, "cut"), source(second), good])
    assert isinstance(results[1], BadInput) and "cut: line" in str(results[1])
    assert rows_of(results[0]) == rows_of(results[3]) == [(5, "ok")]


def test_a_fixed_width_header_is_found_in_any_file():
    declared = [
        {"source": name, "type": "string", "start": at, "width": 2} for name, at in (("a", 1), ("b", 3))
    ]
    plain, headed = reader(declared, format="fixed_width").read_whole(
        [source("x y \n"), source("A B \nx z \n")]
    )
    assert rows_of(plain) == [("x", "y")]
    assert headed.code == "repeated_header"


def test_one_file_does_not_settle_another():
    files = [source(f"id,day\n1,{day}\n") for day in ("25/03/2026", "03/04/2026")]
    settled, open_question = reader(columns(id="integer", day="date")).read_whole(files)
    assert settled.report.rows == 1
    assert open_question.code == "ambiguous_date"


def test_a_warning_goes_to_the_file_that_earned_it():
    files = [
        source('{"id": 1}\n', "a"),
        source('{"id": 2, "x": 1}\n', "b"),
        source('{"id": 3, "x": null}', "c"),
    ]
    readings = reader(format="ndjson").read_whole(files)
    assert [[warning.path for warning in r.report.warnings] for r in readings] == [[], ["b"], ["c"]]


def test_what_unpacks_past_the_room_is_left_to_be_streamed(monkeypatch):
    monkeypatch.setattr(reader_module, "HELD_BYTES", 4000)
    small, large = (source(gzip.compress(as_csv([(1, "a")] * count).encode())) for count in (2, 2000))
    results = reader().read_whole([large, small])
    assert isinstance(results[0], TooLarge) and results[1].report.rows == 2
    (result,) = reader(format="parquet").read_whole([source(parquet_file({"id": [1] * 2000}))])
    assert isinstance(result, TooLarge)


def test_threads_share_a_reader():
    shared = reader(columns(id="integer", v="float"))
    files = {1.234: 'id,v\n1,"1,234"\n2,"0,5"\n', 1234: 'id,v\n1,"1,234"\n2,0.5\n'}
    expected = [1.234, 1234] * 40
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda value: rows_of(shared.read_whole([source(files[value])])[0])[0][1], expected)
    assert list(found) == expected


@pytest.mark.parametrize(("kind", "write"), [("csv", as_csv), ("ndjson", as_ndjson)])
def test_many_files_are_parsed_in_parts_and_a_bad_one_fails_alone(kind, write, monkeypatch):
    monkeypatch.setattr(small_files, "_PART_BYTES", 300)
    tables = [[(number, name) for name in NAMES[: 1 + number % 5]] for number in range(100)]
    files = [write(table) for table in tables]
    files[41] = write([("x", "a")])
    readings = reader(format=kind).read_whole([source(file) for file in files])
    assert readings.pop(41).code == "invalid_value"
    assert [rows_of(reading) for reading in readings] == tables[:41] + tables[42:]
    assert 5 < len({id(reading.table) for reading in readings}) < 40
