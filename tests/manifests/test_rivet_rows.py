"""Reading a run's rows: exactly the bytes that were hashed, in bounded batches."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import MIB, Limits
from filedge_dagster.manifests import rivet
from filedge_dagster.manifests.columns import schema_changes
from filedge_dagster.manifests.rivet import decoding, parts
from filedge_dagster.storage import open_folder
from tests.support.manifests import verify_as
from tests.support.rivet import Export, edit, flip_byte, orders, parts_of, replace_part


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path)


def runs(export):
    folder = open_folder(export.path)
    return rivet.read(folder, folder.list(), Limits()).runs


def read(export, index=-1, **limits):
    return rivet.RunRows(open_folder(export.path), runs(export)[index], Limits(**limits))


def whole(export, index=-1, **limits):
    return pa.concat_tables(read(export, index, **limits).batches())


def test_parts_come_in_the_manifests_order_with_the_first_ones_columns(export):
    strict = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("note", pa.string())])
    manifest = export.full(orders([1]), orders([2, 3]))
    replace_part(manifest, orders([1]).cast(strict))
    replace_part(manifest, orders([2, 3]).select(["note", "id"]), 1)
    assert whole(export) == orders([1, 2, 3])
    assert rivet.run_schema(open_folder(export.path), runs(export)[0]) == [
        ("id", "int64"),
        ("note", "string"),
    ]


def test_a_run_without_parts(export):
    export.full()
    assert (read(export).schema, list(read(export).batches())) == (None, [])
    assert rivet.run_schema(open_folder(export.path), runs(export)[0]) is None


@pytest.mark.parametrize("index", [0, 1])
def test_a_part_that_changes_after_the_run_is_opened_is_refused(export, index):
    manifest = export.full(orders([1]), orders([2]))
    rows = read(export)
    flip_byte(parts_of(manifest)[index])
    with pytest.raises(BadInput, match="part_fingerprint_mismatch"):
        list(rows.batches())


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_large_part_is_guarded_while_it_is_read(export, monkeypatch, kind):
    monkeypatch.setattr(parts, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(parts, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(decoding, "BATCH_BYTES", 40_000)
    table = orders(range(5000))
    manifest = export.full(table, format=kind)
    if kind == "parquet":
        content = pa.BufferOutputStream()
        pq.write_table(table, content, row_group_size=500, compression="none")
        replace_part(manifest, content.getvalue().to_pybytes())
    assert whole(export)["note"] == table["note"]
    batches = read(export).batches()
    assert len(next(batches)) < 2000
    flip_byte(parts_of(manifest)[0])
    with pytest.raises(BadInput, match="changed while it was read"):
        list(batches)


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_csv_is_text_wherever_its_pieces_end(export, monkeypatch, piece):
    monkeypatch.setattr(decoding, "BATCH_BYTES", 4 * piece)
    values = ["\ufeffa", None, "", '"', 'a,"b"\n\nc', "NULL", "007", "\r\n", None, " "]
    for table in (pa.table({'a\n"b': values}), pa.table({"a": values, "b": values[::-1]})):
        export.full(table, format="csv")
        assert whole(export) == table


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"id,note\n1,a\n", "part_rows_mismatch"),
        (b'id,note\n1,"a\n2,b"\n', "part_rows_mismatch"),
        (b"id,note\n1,a\n2\n", "part_unreadable"),
        (b'id,note\n1,a\n2,"b\n', "part_unreadable"),
        (b"id,note\n1,a\n2,\xff\n", "part_unreadable"),
        (b"id,id\n1,a\n2,b\n", "part_unreadable"),
        (b"", "part_unreadable"),
        (b"id,note\n1,a\n2," + b"b" * 200 + b"\n", "limit_exceeded"),
    ],
)
def test_bad_csv(export, content, code):
    replace_part(export.full(orders([1, 2]), format="csv"), content)
    with pytest.raises(BadInput, match=code):
        whole(export, line_bytes=100)


def test_a_part_that_unpacks_beyond_the_limit_is_refused(export):
    export.full(pa.table({"blob": [bytes(70 * MIB)]}))
    with pytest.raises(BadInput, match="limit_exceeded"):
        whole(export, decompression_free_bytes=64 * MIB)


@pytest.mark.parametrize("shape", ["plain", "json", "list"])
def test_one_long_value_in_every_row_is_read_in_bounded_batches_then_refused(export, monkeypatch, shape):
    monkeypatch.setattr(decoding, "_WORST_BATCH_BYTES", 4 * MIB)
    column = pa.array(["1" * 100_000] * 500, pa.json_() if shape == "json" else pa.string())
    if shape == "list":
        column = pa.ListArray.from_arrays(list(range(501)), column)
    replace_part(export.full(orders(range(500))), pa.table({"text": column}))
    sizes = []
    with pytest.raises(BadInput, match="limit_exceeded"):
        sizes.extend(batch.nbytes for batch in read(export, decompression_free_bytes=20 * MIB).batches())
    assert 0 < max(sizes) < 5 * MIB


POSITIONS = {
    "postgres": ["0/9", "0/1A", "0/FFFFFFFF", "1/0", "A/0", "10/0"],
    "mysql": [{"file": f"log.{n}", "pos": at} for n, at in [("999999", 9), ("999999", 10), ("1000000", 4)]],
    "mssql": ["0000002a000000090001", "0000002B000000010001"],
    "mongo": [{"_data": "826A", "rt": "9"}, {"_data": "826A00", "rt": "1"}, {"_data": "826B", "rt": "0"}],
}


@pytest.mark.parametrize("engine", POSITIONS)
def test_order_is_the_order_of_events_across_runs(export, engine):
    export.baseline(orders([1]))
    for position in POSITIONS[engine]:
        export.changes(*[("update", position, 1, "a")] * 11, ("delete", position, 1, None), engine=engine)
    changes = [rivet.as_changes(whole(export, index), run) for index, run in enumerate(runs(export))]
    order = [text.encode() for _, _, texts in changes for text in texts.to_pylist()]
    assert order == sorted(set(order))
    assert [deletes.to_pylist() for _, deletes, _ in changes[:2]] == [[False], [False] * 11 + [True]]
    assert {data.schema for data, _, _ in changes} == {orders([]).schema}


@pytest.mark.parametrize(
    ("operation", "position", "engine"),
    [("truncate", "0/1", "postgres"), ("insert", "1", "postgres"), ("insert", {"scn": 5}, "oracle")],
)
def test_a_change_that_is_not_understood_is_not_applied(export, operation, position, engine):
    export.changes((operation, position, 1, "a"), engine=engine)
    with pytest.raises(BadInput, match="change_unreadable"):
        rivet.as_changes(whole(export), runs(export)[0])
    assert [f.code for f in verify_as("rivet", open_folder(export.path), Limits()).findings] == [
        "cannot_verify"
    ]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_baseline_and_changes_share_a_log(export, kind):
    export.baseline(orders([1]), format=kind)
    export.changes(("delete", "0/1", 1, None), format=kind)
    log = pa.concat_tables(rivet.as_log(whole(export, n), run) for n, run in enumerate(runs(export)))
    assert log.column_names == ["__op", "__pos", "__seq", "id", "note"]
    assert log["__op"].to_pylist() == [None, "delete"]
    assert rivet.as_changes(whole(export), runs(export)[1])[1].to_pylist() == [True]


def test_an_unknown_format_is_not_read(export):
    edit(export.full(orders([1])), lambda document: document.update(format="avro"))
    with pytest.raises(BadInput, match="'avro' is unknown"):
        read(export)


def test_schema_changes():
    old, new = (
        [("a", "int32"), ("b", "string"), ("c", "bool")],
        [["c", "bool"], ["a", "int64"], ["d", "uuid"]],
    )
    expected = ["added d (uuid)", "removed b (string)", "changed a from int32 to int64"]
    assert schema_changes(old, new) == expected
    assert schema_changes(None, new) == schema_changes(old, old[::-1]) == []
