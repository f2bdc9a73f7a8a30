"""Converts date and timestamp columns, and infers their order of day and month."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import NUMERIC_DATE_FORMATS
from filedge_dagster.readers.arrays import bounds, matches, only_where, positions
from filedge_dagster.readers.types import dates, numeric_dates
from filedge_dagster.readers.types.converter import CellProblem, Converter, FatalValueError, NeedsSurvey

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_DAY = 86_400_000_000
_ISO_DAY = "[1-8][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_LOCAL = pa.timestamp("us")
_MIXED = "is in a column with times both with and without an offset. Set timezone for those without"


class TemporalConverter(Converter):
    def configure(self) -> None:
        self._format = self.column.date_format or self.settings.date_format
        self.numeric_format = self._format if self._format in NUMERIC_DATE_FORMATS else None
        if self.numeric_format:
            self._format = None
        self._iso = not dates.contradicts_iso(self._format)
        self._proven: set[str] = set()
        name = self.column.timezone or self.settings.timezone
        self._zone: tzinfo | None = ZoneInfo(name) if name else None

    def survey(self, texts: pa.Array) -> None:
        for order in () if self._format or self._surveyed else set(dates.ORDERS) - self._proven:
            if matches(texts, dates.PROOF[order]).true_count:
                self._proven.add(order)

    def inferred(self) -> dict[str, str]:
        return {"date_format": next(iter(self._proven))} if len(self._proven) == 1 else {}

    def moment(self, text: str, native: bool) -> datetime:
        """Parses one value under `date_format`, or else in the order that the survey proved."""
        if self.numeric_format and (counted := numeric_dates.read(text, self.numeric_format, native)):
            return counted
        if native or self._format or not dates.NEEDS_ORDER.match(text):
            return dates.read(text, None if native else self._format, self._zone)
        if not self._surveyed:
            raise NeedsSurvey
        if len(self._proven) == 1:
            return dates.read(text, min(self._proven))
        if self._proven:
            cause = "is in a column with both day first and month first. Write all in one order"
            raise FatalValueError("ambiguous_date", cause)
        moment = dates.read(text, "day_first")
        if moment.day != moment.month:
            cause = "may be day first or month first. Set date_format to say which"
            raise FatalValueError("ambiguous_date", cause)
        return moment


class DateConverter(TemporalConverter):
    type = pa.date32()

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        return _in_range(pc.cast(cells, self.type)) if pa.types.is_date(cells.type) else None

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        return _in_range(pc.cast(texts, self.type)) if self._iso and not self.numeric_format else None

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        if self.numeric_format == "spreadsheet":
            yield pc.cast(numeric_dates.cast_whole_numbers(texts, self.numeric_format), self.type)
        if self._iso:
            yield pc.cast(only_where(matches(texts, f"^{_ISO_DAY}$"), texts), self.type)

    def parse(self, text: str, native: bool) -> Any:
        moment = self.moment(text, native)
        if self.numeric_format and self._zone and moment.tzinfo and moment.time() != time():
            # An epoch may stand for midnight in the sender's zone.
            with suppress(OverflowError):
                moment = moment.astimezone(self._zone)
        if moment.time() != time():
            raise ValueError("has a time of day, which a date would lose. Use type timestamp")
        return moment.date()


class TimestampConverter(TemporalConverter):
    """Gives times in UTC or, if the file has no offsets and `timezone` is unset, times without a zone."""

    type = pa.timestamp("us", "UTC")

    def configure(self) -> None:
        super().configure()
        if self.column.protected:
            # A digest is taken from the time as it is written, so no setting may change it.
            self._zone = UTC
        self._offsets: set[bool] = set()
        """Whether the values so far have an offset: one answer, both, or none yet."""

    @property
    def has_zone(self) -> bool:
        return self._zone is not None or True in self._offsets

    def convert(self, cells: pa.Array, native: pa.Array | None) -> tuple[pa.Array, dict[int, CellProblem]]:
        """Also reports each cell that differs from the file's first time in having an offset or not."""
        before = set(self._offsets)
        values, problems = super().convert(cells, native)
        if self._zone is None and len(self._offsets) > 1:
            texts = pc.cast(cells, pa.string()).to_pylist()
            natives = [cells.type != pa.string()] * len(texts) if native is None else native.to_pylist()
            rows = positions(pc.is_valid(values))
            offsets = {row: self.moment(texts[row], natives[row]).tzinfo is not None for row in rows}
            self._offsets = before or {offsets[rows[0]]}
            problem = CellProblem("ambiguous_time", _MIXED, fatal=True)
            problems |= {row: problem for row in rows if offsets[row] not in self._offsets}
        return values if self.has_zone else values.view(_LOCAL), problems

    def convert_one(self, text: str) -> Any:
        value = super().convert_one(text)
        return value if value is None or self.has_zone else value.replace(tzinfo=None)

    def from_typed(self, cells: pa.Array) -> pa.Array | None:
        if not pa.types.is_timestamp(cells.type):
            return None
        return self._all_in_utc(cells.view(pa.timestamp(cells.type.unit)).cast(_LOCAL), bool(cells.type.tz))

    def cast_whole(self, texts: pa.Array) -> pa.Array | None:
        if not self._iso or self.numeric_format:
            return None
        first = (pc.first(texts) if texts.null_count or not len(texts) else texts[0]).as_py() or ""
        has_offset = any(sign in first[10:] for sign in "Z+-")
        return self._all_in_utc(pc.cast(texts, self.type if has_offset else _LOCAL), has_offset)

    def cast_plain(self, texts: pa.Array) -> Iterator[pa.Array]:
        if unit := self.numeric_format:
            yield self._in_utc(numeric_dates.cast_whole_numbers(texts, unit), unit != "spreadsheet")
        forms = {f"({_ISO_TIME})?": _LOCAL, f"{_ISO_TIME}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)": self.type}
        for form, kind in forms.items() if self._iso else ():
            plain = only_where(matches(texts, f"^{_ISO_DAY}{form}$"), texts)
            yield self._in_utc(pc.cast(plain, kind), kind == self.type)

    def parse(self, text: str, native: bool) -> Any:
        moment = self.moment(text, native)
        aware = moment if moment.tzinfo else moment.replace(tzinfo=self._zone or UTC)
        if not moment.tzinfo and aware.utcoffset() != aware.replace(fold=1).utcoffset():
            cause = f"is skipped or repeated when the clocks change in {self._zone}. Write its offset"
            raise FatalValueError("ambiguous_time", cause)
        try:
            instant = aware.astimezone(UTC)
        except OverflowError:
            raise ValueError("lies outside the years 1 to 9999. Use type string") from None
        self._offsets.add(moment.tzinfo is not None)
        return instant

    def _all_in_utc(self, times: pa.Array, has_offset: bool) -> pa.Array | None:
        if _in_range(times) is None:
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
        ends = time.min, time.max.replace(fold=1)
        offsets = {datetime.combine(day, clock, self._zone).utcoffset() for clock in ends}
        return offsets.pop() if len(offsets) == 1 and date.min < day < date.max else None


def _in_range(values: pa.Array) -> pa.Array | None:
    """Returns the values, or None if any is outside the years 1 to 9999, which only Arrow takes."""
    counted_as, per_day = (pa.int32(), 1) if values.type == pa.date32() else (pa.int64(), _DAY)
    low, high = bounds(values.view(counted_as))
    return values if low is None or (low // per_day >= _FIRST_DAY and high // per_day <= _LAST_DAY) else None
