"""Every type comes back exactly, read with the database's own driver."""

import json
import math
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from filedge_dagster.core.errors import BadInput
from tests.destinations.support import NOW, committing, hashed

ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
TEXTS = ["", "\\N", "NULL", 'a,"b"\r\n\t\\.', "é表😀", "007"]
WIDE = ["-" + "9" * 46 + ".9999", "0.0001", "0.0000"]
NS = "1970-01-01T00:00:01.000000001"


def same(kind, values, **others):
    """A column, and what each database gives back if that is not `values`."""
    return pa.array(values, kind), dict.fromkeys(("duckdb", "sqlite", "postgres"), values) | others


def given(array, expected, **others):
    return array, dict.fromkeys(("duckdb", "sqlite", "postgres"), expected) | others


def decimals(kind, texts, **others):
    return same(kind, [Decimal(text) for text in texts], sqlite=texts, **others)


def iso(kind, values):
    return same(kind, values, sqlite=[value.isoformat() for value in values])


def nested(kind, values, **others):
    return same(kind, values, sqlite=[json.dumps(v, separators=(",", ":")) for v in values], **others)


CASES = {
    **{f"int{n}": same(f"int{n}", [-(2 ** (n - 1)), 2 ** (n - 1) - 1]) for n in (8, 16, 32, 64)},
    **{f"uint{n}": same(f"uint{n}", [0, 2**n - 1]) for n in (8, 16, 32)},
    "uint64": same(pa.uint64(), [0, 2**64 - 1], sqlite=["0", str(2**64 - 1)]),
    "bool": same(pa.bool_(), [True, False]),
    "float16": given(pa.array([1.5], pa.float32()).cast(pa.float16()), [1.5]),
    "float32": same(pa.float32(), [0.5, -math.inf]),
    "float64": same(pa.float64(), [0.1 + 0.2, 5e-324, 1.7976931348623157e308, math.inf]),
    "decimal32": decimals(pa.decimal32(5, 2), ["-1.50", "999.99"]),
    "decimal": decimals(pa.decimal128(38, 10), ["0.0000000001", "-0.0000000001", "9" * 28 + ".0000000000"]),
    "fraction": decimals(pa.decimal128(3, 3), ["0.001", "-0.999"]),
    "hundreds": decimals(pa.decimal128(3, -2), ["12300"]),
    "decimal256": decimals(pa.decimal256(50, 4), WIDE, duckdb=WIDE),
    "narrow256": decimals(pa.decimal256(10, 2), ["1.25"]),
    **{str(kind): same(kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())},
    **{
        str(kind): same(kind, [b"", b"\0\xff"]) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    },
    "fixed": same(pa.binary(2), [b"\0\xff"]),
    "dictionary": given(pa.array(["x", "y", "x"]).dictionary_encode(), ["x", "y", "x"]),
    "null": given(pa.nulls(1), [None]),
    "uuid": given(pa.array([ID.bytes], pa.uuid()), [ID], sqlite=[str(ID)]),
    "json": same(pa.json_(), ['{"b": 1.10, "a": "\\u0000"}'], postgres=[{"b": 1.1, "a": "\0"}]),
    "date": iso(pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
    "date64": iso(pa.date64(), [date(1969, 12, 31)]),
    "time_ms": iso(pa.time32("ms"), [time(0), time(23, 59, 59, 999000)]),
    "time": iso(pa.time64("us"), [time(1, 2, 3, 4)]),
    "naive": iso(pa.timestamp("us"), [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]),
    "seconds": iso(pa.timestamp("s"), [datetime(1969, 12, 31, 23, 59, 59)]),
    "zoned": iso(pa.timestamp("us", "Asia/Tokyo"), [NOW, datetime(1900, 1, 1, tzinfo=UTC)]),
    "duration": same(
        pa.duration("ms"),
        [timedelta(days=400), -timedelta(seconds=0.5)],
        sqlite=["PT34560000.000000S", "-PT0.500000S"],
    ),
    "duration_ns": given(pa.array([1], pa.duration("ns")), ["PT0.000000001S"]),
    **{
        make.__name__: nested(make(pa.int32()), [[1, None], [], [3]])
        for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    },
    "fixed_list": nested(pa.list_(pa.float64(), 2), [[0.5, None]]),
    "texts": nested(pa.list_(pa.large_string()), [['a"\\', "", "NULL", None, "{,}\x01"]]),
    "decimals": same(pa.list_(pa.decimal128(9, 8)), [[Decimal("1E-8"), None]], sqlite=["[0.00000001,null]"]),
    "uuids": given(
        pa.ListArray.from_arrays([0, 1], pa.array([ID.bytes], pa.uuid())), [[ID]], sqlite=[f'["{ID}"]']
    ),
    "ragged": nested(pa.list_(pa.list_(pa.int64())), [[[1], None, [2, 3], []]]),
    "struct": nested(
        pa.struct({'a "b"': pa.int8(), "select": pa.struct({"c": pa.list_(pa.bool_())})}),
        [{'a "b"': 1, "select": {"c": [True]}}, {'a "b"': None, "select": None}],
    ),
    "map": given(
        pa.array([[("k", 1), ("n", None)], []], pa.map_(pa.large_string(), pa.int64())),
        [{"k": 1, "n": None}, {}],
        sqlite=['{"k":1,"n":null}', "{}"],
    ),
    "inexact_member": given(
        pa.array(
            [{"d": 1, "b": b"\xff", "f": math.inf}],
            pa.struct({"d": pa.duration("ns"), "b": pa.binary(), "f": pa.float64()}),
        ),
        ['{"d":"PT0.000000001S","b":"ff","f":"inf"}'],
        postgres=[{"d": "PT0.000000001S", "b": "ff", "f": "inf"}],
    ),
}


def padded(array):
    """The values and then nulls, as a slice that starts inside a larger array."""
    return pa.concat_arrays([array, array, pa.nulls(8 - len(array), array.type)]).slice(len(array))


def test_every_type_comes_back(destination):
    rows = pa.table({"n": range(8), **{name: padded(array) for name, (array, _) in CASES.items()}})
    destination.load(rows.slice(0, 7))
    destination.load(rows.slice(7), "b")
    stored = dict(
        zip(
            rows.column_names,
            zip(*destination.sql("select * from items order by n"), strict=True),
            strict=False,
        )
    )
    for name, (array, expected) in CASES.items():
        assert list(stored[name]) == expected[destination.kind] + [None] * (8 - len(array)), name


def test_nanoseconds_are_kept(destination):
    kinds = {"a": pa.timestamp("ns"), "b": pa.timestamp("ns", "+02:00"), "c": pa.time64("ns")}
    destination.load({name: pa.array([10**9 + 1], kind) for name, kind in kinds.items()})
    [row] = destination.sql("select cast(a as text), cast(b as text), cast(c as text) from items")
    utc = "+00" if destination.kind == "duckdb" else "+00:00"
    assert [text.replace(" ", "T") for text in row] == [NS, NS + utc, "00:00:01.000000001"]


def test_a_marked_string_is_json(destination):
    schema = pa.schema([pa.field("j", pa.string(), metadata={"filedge.type": "json"})])
    destination.load(pa.table({"j": ['{"b": 1.10,  "a": 2}']}, schema))
    with destination.open() as table:
        assert table.columns()[0].type == destination.pick(duckdb="JSON", sqlite="JSON_TEXT", postgres="json")
    assert destination.sql("select cast(j as text) from items") == [('{"b": 1.10,  "a": 2}',)]


def test_random_floats_and_decimals_are_exact(destination):
    rng = random.Random(1)
    floats = [f for f in struct.unpack("1100d", rng.randbytes(8800)) if not math.isnan(f)][:1000]
    columns = {"n": range(1000), "f": floats}
    for precision, scale in [(1, 0), (4, 4), (5, 1), (18, 7), (38, 0), (38, 37)]:
        digits = [rng.choice([1, -1]) * rng.randrange(10 ** rng.randint(1, precision)) for _ in floats]
        values = [Decimal(f"{number}E-{scale}") for number in digits]
        columns[f"d{precision}_{scale}"] = pa.array(values, pa.decimal128(precision, scale))
    destination.load(columns)
    stored = [
        (*row[:2], *map(Decimal, row[2:-2])) for row in destination.sql("select * from items order by n")
    ]
    assert stored == [tuple(row.values()) for row in pa.table(columns).to_pylist()]


def test_nested_nullability_may_differ_between_batches(destination):
    strict = pa.list_(pa.field("element", pa.int64(), nullable=False))
    batches = [
        hashed({"v": pa.array([[1]], strict)}),
        hashed({"v": pa.array([[None]], pa.list_(pa.int64()))}),
    ]
    with destination.open() as table, committing(table) as staging:
        staging.stage(pa.schema({"v": strict}), batches, NOW)
    assert destination.sql("select cast(v as text) from items") == destination.pick(
        duckdb=[("[1]",), ("[NULL]",)], sqlite=[("[1]",), ("[null]",)], postgres=[("{1}",), ("{NULL}",)]
    )


@pytest.mark.parametrize(
    "values, refused_by, cause",
    [
        (pa.array(["a\0b"]), {"postgres"}, "NUL"),
        (pa.array([math.nan]), {"sqlite"}, "NaN"),
        (pa.array([b"\xff"]).view(pa.string()), {"duckdb", "sqlite", "postgres"}, "UTF8"),
        (pa.array([2**62], pa.timestamp("s")), {"duckdb", "sqlite", "postgres"}, "out of bounds"),
        (pa.array([-3_000_000], pa.date32()), {"sqlite", "postgres"}, "date out|datetime field overflow"),
        (pa.array([10**12], pa.time64("us")), {"duckdb", "sqlite", "postgres"}, "range"),
        (pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), {"duckdb"}, "duplicate key"),
        (pa.array(["{"], pa.json_()), {"duckdb", "postgres"}, "(?i)json"),
    ],
    ids=["nul", "nan", "utf8", "timestamp", "date", "time", "map", "json"],
)
def test_a_value_is_kept_or_refused_by_name(destination, values, refused_by, cause):
    if destination.kind in refused_by:
        with pytest.raises(BadInput, match=cause) as raised:
            destination.load({"id": [1], "the value": values})
        assert str(raised.value).startswith("value_rejected: column 'the value': ")
    else:
        destination.load({"id": [1], "the value": values})
        assert destination.sql('select count("the value") from items') == [(1,)]
