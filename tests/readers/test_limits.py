import gzip
import io
import re
import subprocess
import sys
import weakref
import zlib

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.memory import without_collections
from filedge_dagster.readers import SourceFile
from tests.readers.support import ID_NAME, columns, parquet_file, reader, refusal, rows, source, workbook
from tests.readers.test_workbooks import with_rows

TEXT = ("id,name\n" + "".join(f"{number},n{number}\n" for number in range(3000))).encode()
WHOLE = {
    "gzip": ("csv", gzip.compress(TEXT, mtime=0)),
    "zstd": ("csv", pa.compress(TEXT, "zstd", asbytes=True)),
    "parquet": ("parquet", parquet_file({"id": range(3000)})),
    "excel": ("excel", workbook(S=[["id"], [1]])),
}


@pytest.mark.parametrize("form", WHOLE)
@pytest.mark.parametrize("lost", [1, 5, 1000])
def test_a_cut_off_file_is_refused(form, lost):
    kind, content = WHOLE[form]
    assert refusal(content[:-lost], format=kind).startswith("corrupt_file: a.csv")


@pytest.mark.parametrize("form", [*WHOLE, "plain"])
def test_a_failing_stream_is_not_blamed_on_the_file(form):
    kind, content = WHOLE.get(form, ("csv", TEXT))
    failure = OSError(5, "the disk is gone")

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() + size > 2000:
                raise failure
            return super().read(size)

    with pytest.raises(OSError) as caught:
        list(reader(format=kind).open(SourceFile("a", "0", Failing(content))).batches())
    assert caught.value is failure


@pytest.mark.parametrize(
    ("kind", "content", "line"),
    [
        ("csv", "id,name\n1,a\n2," + "x" * 99 + "\n", 3),
        ("csv", 'id,name\n1,"' + "x\n" * 99 + '"\n', 2),
        ("csv", 'id,name\n1,"' + "x\n" * 99, 2),
        ("ndjson", '{"id": 1}\n{"id": 2, "name": "' + "x" * 99 + '"}', 2),
    ],
)
def test_line_length(kind, content, line):
    message = refusal(content, format=kind, limits={"line_bytes": 100})
    assert message.startswith(f"limit_exceeded: a.csv: line {line}:") and "limits.line_bytes" in message
    results = reader(format=kind, limits={"line_bytes": 100}).read_whole([source(content)] * 2)
    assert [result.code for result in results] == ["limit_exceeded"] * 2


def test_a_line_longer_than_a_block_loads():
    name = "x" * (5 << 20)
    assert rows(f'{{"id": 1, "name": "{name}"}}\n', format="ndjson") == [(1, name)]
    assert rows(f'id,name\n1,"{name}"\n') == [(1, name)]


@pytest.mark.parametrize("depth", [101, 200_000])
def test_nesting(depth):
    nested = "[" * depth + "]" * depth
    line = f'{{"id": 1, "other": {nested}}}\n'
    assert refusal('{"id": 1}\n' * 50 + line, format="ndjson").startswith("limit_exceeded: a.csv: line 51")
    assert refusal(f"v\n{nested}\n", columns(v="json")).startswith("limit_exceeded: a.csv: line 2")


def test_nesting_up_to_the_highest_limit_loads():
    nested = '{"a": ' * 399 + "1" + "}" * 399
    content = f'{{"id": 1, "name": {nested}, "other": {nested}}}\n'
    assert rows(content, format="ndjson", limits={"nesting": 400}) == [(1, nested)]


def test_too_many_columns():
    assert refusal("id,name" + "," * 1_000_000 + "\n").startswith("limit_exceeded")


def bomb(start, filler, megabytes=1100):
    packer = zlib.compressobj(wbits=31)
    first = packer.compress(start) + packer.flush()
    return first + gzip.compress(filler * ((1 << 20) // len(filler))) * megabytes


def one_value_repeated(in_lists=False):
    indices = pa.repeat(pa.scalar(0, pa.int32()), 20_000)
    names = pa.DictionaryArray.from_arrays(indices, ["x" * 500_000])
    if in_lists:
        names = pa.ListArray.from_arrays(range(20_001), names)
    return parquet_file({"id": indices, "name": names}, store_schema=False, compression="zstd")


def one_string_repeated(length, count):
    return with_rows('<row><c><v>1</v></c><c t="s"><v>0</v></c></row>' * count, [f"<t>{'x' * length}</t>"])


BOMBS = {
    "rows": ("csv", lambda: bomb(b"id,name\n", b"1,a\n")),
    "blank lines": ("ndjson", lambda: bomb(b"", b" \n")),
    "one line": ("csv", lambda: bomb(b"id,name\n1,", b"x")),
    "packed parquet": ("parquet", lambda: bomb(b"PAR1", b"\0")),
    "workbook tags": ("excel", lambda: with_rows("<row/>" * 8_000_000)),
    "workbook strings": ("excel", lambda: one_string_repeated(500_000, 20_000)),
    "parquet dictionary": ("parquet", one_value_repeated),
    "parquet dictionary in lists": ("parquet", lambda: one_value_repeated(in_lists=True)),
}
PEAK = """
import sys
from tests.readers.support import reader, SourceFile, BadInput
try:
    with open(sys.argv[2], "rb") as file:
        print(sum(map(len, reader(format=sys.argv[1]).open(SourceFile("a", "0", file)).batches())))
except BadInput as error:
    print(error.code)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def outcome_and_peak(kind, path, pytestconfig):
    if sys.platform != "linux":
        pytest.skip("peak memory is read from /proc")
    command = [sys.executable, "-c", PEAK, kind, path]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=pytestconfig.rootpath)
    outcome, kilobytes = done.stdout.split()
    return outcome, int(kilobytes) >> 10


@pytest.mark.parametrize("form", BOMBS)
def test_a_bomb_is_refused_in_little_memory(form, tmp_path, pytestconfig):
    kind, make = BOMBS[form]
    (tmp_path / "bomb").write_bytes(make())
    outcome, megabytes = outcome_and_peak(kind, tmp_path / "bomb", pytestconfig)
    assert outcome == "limit_exceeded"
    assert megabytes < 400


def test_a_new_key_on_every_line_costs_little_memory(tmp_path, pytestconfig):
    (tmp_path / "a").write_text("".join(f'{{"id": 1, "k{number}": 1}}\n' for number in range(50_000)))
    outcome, megabytes = outcome_and_peak("ndjson", tmp_path / "a", pytestconfig)
    assert (outcome, megabytes < 400) == ("50000", True)


def count(content, kind, declared=ID_NAME, **limits):
    return sum(map(len, reader(declared, format=kind, limits=limits).open(source(content)).batches()))


def test_a_bomb_gives_few_rows_before_it_is_refused():
    given = 0
    with pytest.raises(BadInput, match="limit_exceeded"):
        for table in reader().open(source(bomb(b"id,name\n", b"1," + b"x" * 1021 + b"\n"))).tables():
            given += len(table)
    assert given < 10_000


def test_sparse_and_repetitive_files_are_within_the_limits():
    sparse = pa.array([1.5] * 20 + [None] * 499_980, pa.float64())
    assert count(parquet_file({f"c{n}": sparse for n in range(20)}), "parquet", ()) == 500_000
    terms = parquet_file({"id": [1] * 10_000, "name": ["Terms apply. " * 800] * 10_000}, compression="zstd")
    assert count(terms, "parquet") == count(one_string_repeated(10_000, 10_000), "excel") == 10_000
    log = b"id,name\n" + (b"1," + b"health check passed; " * 10 + b"\n") * 400_000
    assert count(pa.compress(log, "zstd", asbytes=True), "csv") == 400_000


SMALL = {"decompression_free_bytes": 1000, "decompression_ratio": 2}
LONG_TEXTS = {"id": [1] * 2000, "name": ["x" * 9000] * 2000}


@pytest.mark.parametrize(
    ("kind", "make", "limits"),
    [
        ("csv", lambda: gzip.compress(b"id,name\n" + b"1,a\n" * 2000), SMALL),
        ("parquet", lambda: parquet_file(LONG_TEXTS), SMALL),
        ("parquet", lambda: parquet_file(LONG_TEXTS, store_schema=False, row_group_size=900), SMALL),
        ("parquet", lambda: parquet_file({"id": [1] * 2000}), SMALL),
        ("parquet", lambda: parquet_file(LONG_TEXTS, use_dictionary=False), {"line_bytes": 100}),
        ("parquet", lambda: parquet_file({"id": [1] * 2000, "name": [[[[1]]]] * 2000}), {"nesting": 1}),
        ("excel", lambda: one_string_repeated(1, 2000), SMALL),
        ("excel", lambda: one_string_repeated(20_000, 2000), {**SMALL, "decompression_free_bytes": 10 << 20}),
        ("excel", lambda: one_string_repeated(1, 2000), {"sheet_bytes": 1000}),
        (
            "excel",
            lambda: with_rows("<row><c><v>1</v></c></row>" * 2000 + " " * 200_000),
            {"line_bytes": 100},
        ),
    ],
)
def test_a_refusal_names_a_limit_under_which_the_file_loads(kind, make, limits):
    content = make()
    message = refusal(content, format=kind, limits=limits)
    key, value = re.search(r"set limits\.(\w+): (\d+)", message, re.IGNORECASE).groups()
    assert message.startswith("limit_exceeded")
    assert count(content, kind, **{**limits, key: int(value)}) == 2000


def nested(depth):
    return "[" * depth + "]" * depth


LINES = "é\n" * 300


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (f'id,name\n1,"{LINES}"\n2,"{LINES * 2}"\n', {}),
        (f'id,name\n1,"{LINES}"\n2,"{LINES * 2}"\n', {"encoding": "cp1252"}),
        (f"id,name\n1,a\n2,b\n{LINES}", {"skip_footer": 300}),
        (f'{{"id": 1, "name": {nested(9)}}}\n{{"id": 2, "name": {nested(30)}}}\n', {"format": "ndjson"}),
        (f"v\n{nested(9)}\n{nested(30)}\n", {"declared": columns(v="json")}),
    ],
    ids=["quote", "quote in cp1252", "footer", "nested record", "nested cell"],
)
def test_a_refusal_of_text_names_a_limit_under_which_all_of_it_loads(content, settings, pack, small_blocks):
    content, limits = (
        pack(content.encode(settings.get("encoding", "utf-8"))),
        {"line_bytes": 100, "nesting": 5},
    )
    message = refusal(content, limits=limits, **settings)
    key, value = re.search(r"^limit_exceeded.* set limits\.(\w+): (\d+)", message).groups()
    assert len(rows(content, limits={**limits, key: int(value)}, **settings)) == 2


def test_limits_that_cannot_be_raised_say_so():
    assert "cannot be set above 400" in refusal(f"v\n{nested(401)}\n", columns(v="json"))
    assert "This limit is fixed" in refusal("id" + ",c" * 20_001 + "\n")


def test_a_file_is_freed_without_the_garbage_collector():
    file = io.BytesIO(b"id,name\n1,a\n")
    alive = weakref.ref(file)
    with without_collections():
        assert len(list(reader().open(SourceFile("a", "0", file)).batches())) == 1
        del file
        assert alive() is None
