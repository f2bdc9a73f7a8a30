"""Columns whose values come from the path, a record, the file or its manifest."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.readers import header_values, path_values
from filedge_dagster.readers.rows.quarantine import quarantined_rows
from tests.readers.support import (
    ID_NAME,
    outside,
    parquet_file,
    read,
    reader,
    refusal,
    rows,
    rows_of,
    source,
    workbook,
)

ID = ID_NAME[0]
DAY, LINE = outside("path", "day", "date"), outside("file", "line", "integer")
DATED = {"path_regex": r"_(?P<day>\d{8})"}
MAY_25 = date(2026, 5, 25)


def settings(*declared, **keys):
    return ReadSettings(**{"format": "csv", "columns": [ID, *declared], **keys})


@pytest.mark.parametrize(
    ("kind", "written", "keys", "canonical"),
    [
        ("date", "20260525", {}, "2026-05-25"),
        ("date", "25.05.2026", {}, "2026-05-25"),
        ("date", "030426", {"date_format": "%d%m%y"}, "2026-04-03"),
        ("timestamp", "2026-05-25 10%3A30%3A00", {}, "2026-05-25T10:30:00"),
        ("timestamp", "2026-05-25T10:30", {"timezone": "Europe/Oslo"}, "2026-05-25T08:30:00+00:00"),
        ("timestamp", "1767225600", {"date_format": "epoch_seconds"}, "2026-01-01T00:00:00+00:00"),
        ("integer", "007", {}, "7"),
        ("decimal(8,3)", "1.500", {}, "1.5"),
        ("decimal(8,2)", "100", {}, "100"),
        ("boolean", "Y", {}, "true"),
        ("string", "a%2Fb+c%3D", {}, "a/b+c="),
    ],
)
def test_a_folders_value_has_one_canonical_text(kind, written, keys, canonical):
    declared = settings(outside("path", "v", kind, **keys))
    assert path_values(declared, [f"x/V={written}/a.csv"]) == [{"v": canonical}]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_text_comes_back_from_a_folder_that_hive_wrote(text):
    declared = settings(outside("path", "v", "string"))
    assert path_values(declared, [f"v={quote(text, safe='')}/a.csv"]) == [{"v": text}]


@given(
    st.text(st.characters(exclude_characters="/"), max_size=12),
    st.sampled_from(["date", "timestamp", "float", "string"]),
)
def test_any_folder_gives_a_value_or_a_path_mismatch(text, kind):
    (found,) = path_values(settings(outside("path", "v", kind)), [f"v={text}/a.csv"])
    assert found.code == "path_mismatch" if isinstance(found, BadInput) else list(found) == ["v"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("day=20260525.csv", "no folder day="),
        ("day=__HIVE_DEFAULT_PARTITION__/a.csv", "no folder day="),
        ("day=20260525/day=20260526/a.csv", "two folders"),
        ("day=2026-13-01/a.csv", "not a day of the calendar"),
        ("day=03-04-2026/a.csv", "Set date_format"),
    ],
)
def test_a_path_without_its_value_fails_even_without_rows(path, cause):
    message = refusal("id\n", [ID, DAY], name=path)
    assert message.startswith(f"path_mismatch: {path}: ") and cause in message


def test_an_optional_column_is_null_where_the_path_lacks_it():
    optional = {**DAY, "required": False}
    assert rows("id\n1\n", [optional, ID], **DATED) == [(None, 1)]
    assert path_values(settings(optional, **DATED), ["a.csv"]) == [{}]


def test_a_name_need_not_spell_its_date_as_the_rows_do():
    for spelling in ("%d.%m.%Y", "epoch_seconds"):
        assert rows("id\n1\n", [ID, DAY], name="a_20260525.csv", date_format=spelling, **DATED) == [
            (1, MAY_25)
        ]


def test_rules_hold_for_a_value_from_the_path():
    declared = [ID, {**DAY, "min": "2026-01-01"}]
    assert refusal("id\n1\n", declared, name="a_20250525.csv", **DATED).startswith("rule_violated")


@pytest.mark.parametrize(
    ("content", "keys", "lines"),
    [
        ('Title\n\nid,name\n1,"two\nlines"\n\n2,b\n', {}, [4, 7]),
        ("id,name\r\n1,a\r\n2,b\r\n", {}, [2, 3]),
        ('{"id": 1}\n\n{"id": 2}\n', {"format": "ndjson"}, [1, 3]),
        (workbook(S=[["id", "name"], [1, "a"], [], [2, "b"]]), {"format": "excel"}, [2, 4]),
        (parquet_file({"id": [1, 2]}), {"format": "parquet"}, [1, 2]),
    ],
    ids=["csv", "crlf", "ndjson", "excel", "parquet"],
)
def test_a_rows_line_is_counted_as_errors_count_it(content, keys, lines, small_blocks):
    found = rows(content, [LINE, *ID_NAME], **keys)
    assert [row[:2] for row in found] == list(zip(lines, [1, 2], strict=True))


def test_values_from_the_file_and_the_manifest():
    declared = [
        *ID_NAME,
        *(outside("file", name, "string", dest=f"file_{name}") for name in ("name", "path", "member")),
        outside("manifest", "producer", "string"),
        outside("manifest", "finished_at", "timestamp"),
    ]
    stated = Provenance("1", producer="exporter", finished_at="2026-05-25T10:00:00")
    member = source("id,name\n1,Ann\n", "in/a.zip")._replace(member="x/b.csv", provenance=stated)
    whole, without = reader(declared).read_whole([member, member._replace(provenance=Provenance())])
    at = datetime(2026, 5, 25, 10, tzinfo=UTC)
    assert rows_of(whole) == [(1, "Ann", "a.zip", "in/a.zip", "x/b.csv", "exporter", at)]
    assert str(without).startswith(
        "missing_value: in/a.zip: member 'x/b.csv': column 'producer' from the manifest"
    )


def test_values_from_the_records_of_a_streamed_file(small_blocks):
    declared = [ID, outside("header", "day", "date"), outside("trailer", "batch", "integer")]
    keys = {"header_record": r"H(?P<day>\d+)", "trailer_record": "T(?P<batch>.*)"}
    text = "H20260525\nid\n" + "".join(f"{number}\n" for number in range(200))
    assert rows(f"{text}T 42\n", declared, **keys) == [(number, MAY_25, 42) for number in range(200)]
    message = refusal(f"{text}Tsecret\n", declared, **keys)
    assert message.startswith("invalid_value: a.csv: line 203: column 'batch'") and "secret" not in message
    assert header_values(settings(*declared[1:], **keys), source("\n" * 99 + text)) == {"day": "2026-05-25"}


def test_a_files_own_column_of_that_name_is_passed_over_with_a_warning():
    for policy in ("warn", "fail", "add"):
        found, report = read(
            "id,Day\n1,x\n", [*ID_NAME, DAY], "a_20260525.csv", on_new_column=policy, **DATED
        )
        assert found == [(1, None, MAY_25)]
        assert "'Day' has the value that `from` names" in report.warnings[-1].message


def test_a_typed_file_keeps_its_own_columns_beside_them():
    file = source(parquet_file({"id": pa.array([7], pa.int8()), "day": ["x"]}), "day=2026-05-25/a.parquet")
    stream = reader([DAY, LINE], format="parquet").open(file)
    (table,) = stream.batches()
    assert table.to_pylist() == [{"id": 7, "day": MAY_25, "line": 1}]
    assert table.schema == stream.schema and table["id"].type == pa.int8()
    assert [warning.code for warning in stream.report.warnings] == ["undeclared_columns"]


def test_small_files_share_a_table_and_keep_their_own_values():
    files = [source("\n" * day + "id\n1\n2\n", f"a_202605{day:02}.csv") for day in (1, 1, 1)]
    files += [
        source("\nid\n\n3\n", "a_20260502.csv"),
        source('\nid\n"4\n"\n5\n', "a_20260503.csv"),
        source("\nid\n6\n"),
    ]
    *found, undated = reader([ID, DAY, LINE], **DATED).read_whole(files)
    days = [date(2026, 5, day) for day in (1, 2, 3)]
    assert [rows_of(each) for each in found[2:]] == [
        [(1, days[0], 3), (2, days[0], 4)],
        [(3, days[1], 4)],
        [(4, days[2], 3), (5, days[2], 5)],
    ]
    assert found[0].table is found[3].table and undated.code == "path_mismatch"


def test_small_files_whose_times_differ_in_having_a_zone_share_no_table():
    at = outside("path", "at", "timestamp", required=False)
    names = ["at=2026-05-25T10:00/a", "at=2026-05-25T10:00Z/a", "a"] * 2
    found = reader([ID, at]).read_whole([source("id\n1\n", name) for name in names])
    times = [datetime(2026, 5, 25, 10), datetime(2026, 5, 25, 10, tzinfo=UTC), None]
    assert [rows_of(each) for each in found] == [[(1, time)] for time in times] * 2


def test_repaired_rows_keep_the_values_of_the_file_that_they_came_from(tmp_path):
    rate = outside("header", "rate", "decimal(6,3)", implied_decimals=3)
    declared = [ID, {**DAY, "date_format": "%d%m%Y"}, LINE, rate, outside("file", "name", "string")]
    quarantine = {"enabled": True, "dir": str(tmp_path), "max_invalid_rows": 1}
    keys = {"quarantine": quarantine, "header_record": r"H(?P<rate>\d+)", "decimal_mark": ",", **DATED}
    _, report = read("H1234\nid\n1\nx\n", declared, "a_25052026.csv", **keys)
    (row,) = quarantined_rows(Path(report.quarantine_path).read_bytes().splitlines(), "q", Limits())
    repaired, name = json.dumps(json.loads(row) | {"id": 2}), "a_01012000.0123456789ab.redrop.ndjson"
    found, report = read(repaired, declared, name, **keys)
    assert (found, report.warnings) == ([(2, MAY_25, 4, Decimal("1.234"), "a_25052026.csv")], [])
    assert path_values(settings(*declared[1:], **keys), [name]) == [{}]
    assert "name that redrop-quarantine gave" in refusal(repaired, declared, name="a_01012000.csv", **keys)


@pytest.mark.parametrize(
    ("declared", "keys", "cause"),
    [
        (DAY, {"path_regex": "(?<day>.)"}, r"\(\?P<name>"),
        (DAY, {"path_regex": "(?P<days>.)"}, "Did you mean 'days'"),
        (outside("header", "day", "date"), {}, "header_record needs the group"),
        (outside("trailer", "day", "date"), {"trailer_record": "T"}, "trailer_record needs the group"),
        (outside("file", "nmae", "string"), {}, "Did you mean 'name'"),
        (outside("file", "line", "date"), {}, "needs type integer"),
        (outside("path", "v", "string", hash={"key": "env:K"}), {}, "cannot be encrypted or hashed"),
    ],
)
def test_a_column_that_cannot_be_filled_is_the_configs_fault(declared, keys, cause):
    with pytest.raises(ValueError, match=cause):
        settings(declared, **keys)


def test_a_folder_column_needs_a_pattern_that_looks_into_folders():
    settings(DAY).check_path_columns("**/*.csv")
    settings(DAY, **DATED).check_path_columns("*.csv")
    with pytest.raises(ValueError, match="path_regex needs the group"):
        settings(DAY).check_path_columns("*.csv")
