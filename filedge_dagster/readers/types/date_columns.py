"""Date and timestamp columns, and the order of day and month in them."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import bounds, matches, only_where, positions
from filedge_dagster.readers.types import dates
from filedge_dagster.readers.types.converter import CellProblem, Converter, FatalValueError, NeedsSurvey

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_DAY = 86_400_000_000
_ISO_DAY = "[1-8][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_LOCAL = pa.timestamp("us")
_MIXED = CellProblem(
    "ambiguous_time",
    "is in a column with times both with and without an offset. Set timezone to the zone of those without",
    fatal=True,
)


class TemporalConverter(Converter):
    def __init__(self, column: Column, settings: ReadSettings) -> None:
        super().__init__(column, settings)
        self._format = column.date_format or settings.date_format
        self._settled = self._format is not None
        self._iso = not dates.contradicts_iso(self._format)
        self._proven: set[str] = set()
        name = column.timezone or settings.timezone
        self._zone: tzinfo | None = ZoneInfo(name) if name else None

    def survey(self, texts: pa.Array) -> None:
        for order in () if self._settled else set(dates.ORDERS) - self._proven:
            if matches(texts, dates.PROOF[order]).true_count:
                self._proven.add(order)

    def finish_survey(self) -> None:
        self._settled = True

    def inferred(self) -> dict[str, str]:
        return {"date_format": next(iter(self._proven))} if len(self._proven) == 1 else {}

    def moment(self, text: str, native: bool) -> datetime:
        if native or self._format or not dates.NEEDS_ORDER.match(text):
            return dates.read(text, None if native else self._format, self._zone)
        if not self._settled:
            raise NeedsSurvey
        if len(self._proven) == 1:
            return dates.read(text, min(self._proven))
        if self._proven:
            raise FatalValueError(
                "ambiguous_date", "is in a column with both day first and month first. Write all in one order"
            )
        moment = dates.read(text, "day_first")
        if moment.day != moment.month:
            raise FatalValueError(
                "ambiguous_date", "may be day first or month first. Set date_format to say which"
            )
        return moment

    def _in_range(self, values: pa.Array, counted_as: pa.DataType, per_day: int) -> pa.Array | None:
        """Arrow takes the year 0 and years past 9999, which Python and databases do not."""
        low, high = bounds(values.view(counted_as))
        return (
            values if low is None or (low // per_day >= _FIRST_DAY and high // per_day <= _LAST_DAY) else None
        )


class DateConverter(TemporalConverter):
    type = pa.date32()

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return (
            self._in_range(pc.cast(cells, self.type), pa.int32(), 1) if pa.types.is_date(cells.type) else None
        )

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return self._in_range(pc.cast(texts, self.type), pa.int32(), 1) if self._iso else None

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        if self._iso:
            yield pc.cast(only_where(matches(texts, f"^{_ISO_DAY}$"), texts), self.type)

    def parse(self, text: str, native: bool) -> Any:
        return dates.to_date(self.moment(text, native))


class TimestampConverter(TemporalConverter):
    """Gives times in UTC or, if the file has no offsets and `timezone` is unset, times without a zone."""

    type = pa.timestamp("us", "UTC")

    def __init__(self, column: Column, settings: ReadSettings) -> None:
        super().__init__(column, settings)
        if column.protected:
            # A digest is taken from the time as it is written, so no setting may change it.
            self._zone = UTC
        self._offsets: set[bool] = set()
        """Whether the values so far have an offset: one answer, both, or none yet."""

    @property
    def has_zone(self) -> bool:
        return self._zone is not None or True in self._offsets

    def convert(self, cells: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        before = set(self._offsets)
        values, problems = super().convert(cells, native)
        if self._zone is None and len(self._offsets) > 1:
            problems |= self._of_the_other_kind(cells, native, values, before)
        return values if self.has_zone else values.view(_LOCAL), problems

    def _of_the_other_kind(
        self, cells: pa.Array, native: pa.Array | None, values: pa.Array, before: set[bool]
    ) -> dict[int, CellProblem]:
        """A problem for each cell that differs from the file's first time in having an offset or not."""
        texts = pc.cast(cells, pa.string()).to_pylist()
        natives = [cells.type != pa.string()] * len(texts) if native is None else native.to_pylist()
        rows = positions(pc.is_valid(values))
        offsets = {row: self.moment(texts[row], natives[row]).tzinfo is not None for row in rows}
        self._offsets = before or {offsets[rows[0]]}
        return {row: _MIXED for row, has_offset in offsets.items() if has_offset not in self._offsets}

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        if not pa.types.is_timestamp(cells.type):
            return None
        return self._all_in_utc(
            pc.cast(cells.view(pa.timestamp(cells.type.unit)), _LOCAL), bool(cells.type.tz)
        )

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        if not self._iso:
            return None
        first = (pc.first(texts).as_py() if texts.null_count or not len(texts) else texts[0].as_py()) or ""
        has_offset = any(sign in first[10:] for sign in "Z+-")
        return self._all_in_utc(pc.cast(texts, self.type if has_offset else _LOCAL), has_offset)

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        forms = {f"({_ISO_TIME})?": _LOCAL, f"{_ISO_TIME}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)": self.type}
        for form, kind in forms.items() if self._iso else ():
            plain = only_where(matches(texts, f"^{_ISO_DAY}{form}$"), texts)
            yield self._in_utc(pc.cast(plain, kind), kind == self.type)

    def parse(self, text: str, native: bool) -> Any:
        moment = self.moment(text, native)
        try:
            instant = dates.to_instant(moment, self._zone or UTC)
        except dates.AmbiguousTime as error:
            raise FatalValueError("ambiguous_time", str(error)) from None
        self._offsets.add(moment.tzinfo is not None)
        return instant

    def _all_in_utc(self, times: pa.Array, has_offset: bool) -> pa.Array | None:
        if self._in_range(times, pa.int64(), _DAY) is None:
            return None
        values = self._in_utc(times, has_offset)
        return values if values.null_count == times.null_count else None

    def _in_utc(self, times: pa.Array, has_offset: bool) -> pa.Array:
        """The times as `type`, with null for those on a day when the zone's clocks change."""
        if times.null_count < len(times):
            self._offsets.add(has_offset)
        if has_offset or self._zone in (None, UTC):
            return times.view(self.type)
        # Arrow's own zones know no summer time after 2037.
        days = pc.dictionary_encode(pc.cast(times, pa.date32()))
        offsets = pa.array([self._offset_on(day) for day in days.dictionary.to_pylist()], pa.duration("us"))
        return pc.subtract(times, pc.take(offsets, days.indices)).view(self.type)

    def _offset_on(self, day: date) -> timedelta | None:
        """The zone's offset, if it is the same all day and cannot carry a time past the calendar's ends."""
        offsets = {
            datetime.combine(day, clock, self._zone).utcoffset()
            for clock in (time.min, time.max.replace(fold=1))
        }
        return offsets.pop() if len(offsets) == 1 and date.min < day < date.max else None
