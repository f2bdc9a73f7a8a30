import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from filedge_dagster.core.batch_columns import UNDECIDED
from tests.readers.support import columns, parquet_file, reader, refusal, rows, source

AT = columns(id="integer", at="timestamp")
LOCAL, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")


def file(*times):
    return "id,at\n" + "".join(f"7,{moment}\n" for moment in times)


def kind(table):
    field = table.field("at")
    return None if field.metadata == UNDECIDED else field.type


def test_each_small_file_has_its_own_kind():
    times = {"2026-01-02 03:04": LOCAL, "2026-01-02T03:04Z": INSTANT, "": None}
    for chosen in (list(times) * 4, ["2026-01-02T03:04Z", ""] * 4):
        readings = reader(AT).read_whole([source(file(moment)) for moment in chosen])
        assert [kind(reading.table) for reading in readings] == [times[moment] for moment in chosen]


def test_a_column_is_undecided_until_its_first_value(small_blocks):
    content = source(file(*[""] * 100, "2026-01-02T03:04Z"))
    batches = list(reader(AT).open(content).batches())
    assert (reader(AT).schema.field("at").metadata, kind(batches[0])) == (UNDECIDED, None)
    assert kind(batches[-1]) == kind(reader(AT).read_whole([content])[0].table) == INSTANT


@pytest.mark.parametrize(
    "times", [("2026-01-02 03:04", "2026-01-02T03:04Z"), ("2 Jan 2026 3:04 UTC", "2026-01-02")]
)
@pytest.mark.parametrize("before", [1, 100])
def test_a_mixed_column_fails_at_the_first_time_of_the_other_kind(small_blocks, times, before):
    message = refusal(file(*[times[0]] * before, *[times[1]] * 9), AT)
    assert message.startswith(f"ambiguous_time: a.csv: line {before + 2}:")


@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_local_times_agree_with_zoneinfo(zone):
    starts = (datetime(year, 1, 1, 12) for year in (1960, 2018, 2050))
    times = [start + timedelta(days=day) for start in starts for day in range(365)]
    expected = [(7, moment.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)) for moment in times]
    assert rows(file(*times), AT, timezone=zone) == expected
    typed = parquet_file({"id": [7] * len(times), "at": times})
    assert rows(typed, AT, format="parquet", timezone=zone) == expected


@pytest.mark.parametrize("moment", ["2026-03-29 02:30:00", "2026-10-25 02:30:00"])
def test_a_skipped_or_repeated_time_is_refused(moment):
    assert refusal(file(moment), AT, timezone="Europe/Oslo").startswith("ambiguous_time: a.csv: line 2")
    assert len(rows(file(f"{moment}+01:00"), AT, timezone="Europe/Oslo")) == 1


def test_a_columns_zone_wins_over_the_pipelines():
    declared = [AT[0], {**AT[1], "timezone": "Asia/Tokyo"}]
    assert rows(file("2026-01-02 09:00"), declared, timezone="UTC") == [(7, datetime(2026, 1, 2, tzinfo=UTC))]


@pytest.fixture
def in_new_york(monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("%H:%M %Z", "10:00 GMT"), ("%H:%MZ", "10:00Z"), ("%I:%M %p %z %Z", "05:00 AM -0500 EST")],
)
def test_a_zone_name_means_the_same_on_every_host(in_new_york, pattern, text):
    found = rows(file(f"02 JAN 2026 {text}"), AT, date_format=f"%d %b %Y {pattern}")
    assert found == [(7, datetime(2026, 1, 2, 10, tzinfo=UTC))]
    assert "timezone" in refusal(file("2026-01-02 05:00 EST"), AT, date_format="%Y-%m-%d %H:%M %Z")
