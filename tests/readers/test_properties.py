"""Seeded property tests: random tables come back unchanged, and damaged files never crash a reader."""

import csv
import gzip
import io
import json
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.formats import payload as unpack
from filedge_dagster.readers.formats.delimited import parser as delimited
from filedge_dagster.readers.formats.ndjson import parser as ndjson
from filedge_dagster.readers.inference.detect import count_records
from filedge_dagster.readers.inference.suggest import suggest_settings
from filedge_dagster.readers.types import converter as convert
from tests.readers.support import columns, parquet_file, read, reader, rows, rows_of, source, workbook

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
COLUMNS = columns(
    id="integer", text="string", f="float", d="decimal(20,4)", ok="boolean", day="date", at="timestamp"
)
NAMES = [column["source"] for column in COLUMNS]
TEXT = st.text(st.sampled_from("ab ,;\t|\"'\r\n\\é€"), min_size=1, max_size=30)
ROW = st.tuples(
    st.integers(-(2**63), 2**63 - 1),
    st.none() | TEXT,
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
    st.none() | st.decimals(-(10**15), 10**15, places=4),
    st.none() | st.booleans(),
    st.none() | st.dates(date(1000, 1, 1)),
    st.none() | st.datetimes(timezones=st.just(UTC)),
)
# It settles the decimal mark and the order of day and month.
LAST_ROW = (0, "last", 0.5, Decimal("0.5"), True, date(2026, 3, 25), datetime(2026, 1, 1, tzinfo=UTC))
TABLE = st.lists(ROW, max_size=12).map(lambda table: [*table, LAST_ROW])
BLOCK = st.sampled_from([17, 64, 301, 1 << 20])
PACK = st.sampled_from([bytes, gzip.compress, lambda data: pa.compress(data, "zstd", asbytes=True)])


def written(value, mark=".", order="%Y-%m-%d"):
    if isinstance(value, float | Decimal):
        return str(value).replace(".", mark)
    if isinstance(value, date):
        return value.isoformat() if isinstance(value, datetime) else value.strftime(order)
    return value


@seeded
@given(
    table=TABLE,
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    mark=st.sampled_from(".,"),
    order=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]),
    title=st.sampled_from(["", "Report\n\n", "sep={}\n"]),
    places=st.permutations(range(len(NAMES))),
    block=BLOCK,
    pack=PACK,
)
def test_csv_round_trip(
    table, delimiter, line_end, quoting, encoding, mark, order, title, places, block, pack
):
    text = title.format(delimiter)
    for row in [NAMES, *table]:
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter, quoting=quoting).writerow(
            written(row[p], mark, order) for p in places
        )
        text += out.getvalue()[:-2] + line_end
    with patch.object(unpack, "BLOCK_BYTES", block), patch.object(delimited, "_HEAD_BYTES", 80):
        declared = encoding if encoding in ("utf-16-le", "cp1252") else None
        assert rows(pack(text.encode(encoding)), COLUMNS, encoding=declared) == table


@seeded
@given(table=TABLE, sparse=st.booleans(), ascii_only=st.booleans(), block=BLOCK, pack=PACK)
def test_ndjson_round_trip(table, sparse, ascii_only, block, pack):
    records = [
        {k: v for k, v in zip(NAMES, row, strict=True) if v is not None or not sparse} for row in table
    ]
    text = "".join(json.dumps(record, default=written, ensure_ascii=ascii_only) + "\n" for record in records)
    with patch.object(unpack, "BLOCK_BYTES", block):
        assert rows(pack(text.encode()), COLUMNS, format="ndjson") == table


def outcome(content, declared, **options):
    try:
        found, report = read(content, declared, **options)
    except BadInput as error:
        return error.code
    return repr(found), report.warnings


def pieces(*choices, most=12):
    return st.lists(st.sampled_from(choices), max_size=most).map("".join)


CSV_BODY = pieces('"', '""', ",", "\n", "\r", " ", "a", "1", "1,a\n", '2,"b"\n', "a,b\n", "\ufeff", ",\n")
JSON_VALUE = st.sampled_from(
    [
        *("1", "-0.0", "1.5", "1e2", "1e40", "1e-30", "9" * 19, "9" * 45, "01", "NaN", "true", "null"),
        *("[]", "{}", '""', '"1"', '"NA"', '"\\ud800"', '"\t"', '{"a": 1}', "0." + "1" * 20),
    ]
)
JSON_LINE = st.lists(st.tuples(st.sampled_from(["a", "a", "b", "A", "x"]), JSON_VALUE), max_size=3).map(
    lambda pairs: "{" + ",".join(f'"{key}":{value}' for key, value in pairs) + "}\n"
)
JSON_BODY = st.lists(
    JSON_LINE | JSON_LINE | pieces("{", "}", "\n", '"a":', "1", "{}", most=4), max_size=3
).map("".join)
SALES_CELL = st.integers(0, 3)
KIND = st.sampled_from(["string", "integer", "float", "decimal(6,2)", "boolean", "date", "timestamp"])


@seeded
@given(bodies=st.lists(CSV_BODY, min_size=2, max_size=4) | st.lists(JSON_BODY, min_size=2, max_size=4))
def test_a_file_reads_the_same_among_others_as_alone(bodies):
    kind, top = ("ndjson", "") if "{" in "".join(bodies) else ("csv", "a,b\n")
    declared = columns(a="string", b="string")
    results = reader(declared, format=kind).read_whole([source(top + body) for body in bodies])
    for body, result in zip(bodies, results, strict=True):
        among = (
            result.code if isinstance(result, BadInput) else (repr(rows_of(result)), result.report.warnings)
        )
        assert among == outcome(top + body, declared, format=kind)


@seeded
@given(
    files=st.lists(st.lists(st.tuples(*[SALES_CELL] * 3), min_size=1, max_size=4), min_size=2, max_size=5),
    options=st.sampled_from([{}, {"skip_footer": 1}, {"header_row": 0}, {"timezone": "Asia/Tokyo"}]),
)
def test_no_file_settles_a_doubt_for_another(files, options):
    declared = columns(town="string", amount="float", at="timestamp")
    cells = (
        ("Ayr", "", "Total", "TRL"),
        ("1", "2", "1.500", "0.5"),
        ("", "", "2026-01-02", "2026-01-02T10:00Z"),
    )
    texts = [
        "town|amount|at\n" * ("header_row" not in options)
        + "".join("|".join(choices[n] for choices, n in zip(cells, row, strict=True)) + "\n" for row in file)
        for file in files
    ]
    shared = reader(declared, **options)

    def seen(result):
        if isinstance(result, BadInput):
            return str(result)
        return rows_of(result), result.table.field("at").type, result.table.field("at").metadata

    alone = [seen(shared.read_whole([source(text)])[0]) for text in texts]
    assert list(map(seen, shared.read_whole(list(map(source, texts))))) == alone


@seeded
@given(table=st.lists(st.tuples(TEXT, TEXT), max_size=8), quoting=st.sampled_from([0, 1, 3]), block=BLOCK)
def test_escaped_text_round_trip(table, quoting, block):
    table = [(f"x{first}x", f"y{second}") for first, second in table]
    out = io.StringIO()
    csv.writer(out, escapechar="\\", doublequote=False, quoting=quoting).writerows([("a", "b"), *table])
    with patch.object(unpack, "BLOCK_BYTES", block), patch.object(delimited, "_HEAD_BYTES", 20):
        assert rows(out.getvalue(), columns(a="string", b="string"), escape="\\") == table


@seeded
@given(body=CSV_BODY)
def test_what_loads_is_what_the_standard_library_reads(body):
    with suppress(BadInput):
        found = rows("x,y\n" + body, columns(x="string", y="string"))
        if ' "' not in body and '" ' not in body:
            expected = csv.reader(io.StringIO(body, newline=""), strict=True)
            filled = [row for row in expected if "".join(row).strip()]
            if all(len(row) == 3 and not row[2].strip() for row in filled):
                filled = [row[:2] for row in filled]
            assert found == [tuple(cell or None for cell in row) for row in filled]


@seeded
@given(body=JSON_BODY, kind=KIND)
def test_arrow_and_python_agree_on_json(body, kind):
    declared = columns(a=kind, b="string")
    fast = outcome(body, declared, format="ndjson")
    with patch.object(ndjson.NdjsonParser, "by_arrow", return_value=None):
        assert outcome(body, declared, format="ndjson") == fast


@seeded
@given(
    text=pieces(*"0019.-+eExT: Z_", "2026-01-02", "10:11", "00000000", "nan", "inf", "true", most=6),
    kind=KIND,
)
def test_arrow_and_python_agree_on_values(text, kind):
    content, declared = f"id,a\n1,{text}\n", columns(id="integer", a=kind)
    fast = outcome(content, declared)

    def in_python(self, cells, native):
        values, bad = self._parse_each([cells[0].as_py() or ""], False) if cells[0].is_valid else ([None], {})
        return pa.array(values, self.type), bad

    with patch.object(convert.Converter, "convert", in_python):
        assert outcome(content, declared) == fast


SOUND = {
    "csv": 'Title\nid;text;f;day\n1;"é\n";1,5;25/03/2026\n'.encode(),
    "tsv": gzip.compress("id\ttext\n1\ta\n".encode("utf-16"), compresslevel=0, mtime=0),
    "ndjson": b'{"id": 1, "text": {"a": ["\\u00e9"]}, "f": 1.5e3, "at": "2026-01-02T03:04:05Z"}\n',
    "parquet": parquet_file(
        {"id": [1, 2], "text": ["a", None], "day": [date(2026, 1, 2)] * 2}, compression="none"
    ),
    "excel": workbook(S=[["id", "text"], [1, "a"]]),
}


@pytest.mark.parametrize("kind", SOUND)
@seeded
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3
    )
)
def test_a_damaged_file_loads_or_is_refused(kind, edits):
    content = bytearray(SOUND[kind])
    for share, cut, new in edits:
        at = int(share * len(content))
        content[at : at + (len(new) if kind in ("parquet", "excel") else cut)] = new
    damaged = source(bytes(content))
    for result in reader(COLUMNS, format=kind).read_whole([damaged, damaged]):
        assert isinstance(result, BadInput) or result.table.validate(full=True) is None
    with suppress(BadInput):
        count_records(damaged, Limits())
        suggest_settings([damaged])
