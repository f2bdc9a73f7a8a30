"""Date and timestamp columns, and the order of day and month in them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers import dates, kernels
from filedge_dagster.readers.convert import Converter, NeedsSurvey, Refused
from filedge_dagster.readers.kernels import Array, call, cast

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_DAY = 86_400_000_000
_ISO_DAY = "[1-8][0-9]{3}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_LOCAL = pa.timestamp("us")


class Dated(Converter):
    def __init__(self, column: Column, settings: ReadSettings) -> None:
        super().__init__(column, settings)
        self._format = column.date_format or settings.date_format
        self._settled = self._format is not None
        self._iso = not dates.contradicts_iso(self._format)
        self._proven: set[str] = set()

    def survey(self, texts: Array) -> None:
        for order in () if self._settled else set(dates.ORDERS) - self._proven:
            if kernels.matches(texts, dates.PROOF[order]).true_count:
                self._proven.add(order)

    def settle(self) -> None:
        self._settled = True

    def custom(self) -> dict[str, str]:
        return {"date_format": next(iter(self._proven))} if len(self._proven) == 1 else {}

    def moment(self, text: str, native: bool) -> datetime:
        if native or self._format or not dates.NEEDS_ORDER.match(text):
            return dates.read(text, None if native else self._format)
        if not self._settled:
            raise NeedsSurvey
        if len(self._proven) == 1:
            return dates.read(text, *self._proven)
        if self._proven:
            raise Refused(
                "ambiguous_date", "is in a column with both day first and month first. Set date_format"
            )
        moment = dates.read(text, "day_first")
        if moment.day != moment.month:
            raise Refused("ambiguous_date", "may be day first or month first. Set date_format to say which")
        return moment

    def _in_range(self, values: Array, counted_as: pa.DataType, per_day: int) -> Array | None:
        """Arrow takes the year 0 and years past 9999, which Python and databases do not."""
        low, high = kernels.bounds(values.view(counted_as))
        return (
            values if low is None or (low // per_day >= _FIRST_DAY and high // per_day <= _LAST_DAY) else None
        )


class Date(Dated):
    type = pa.date32()

    def from_typed(self, cells: Array) -> Array | None:
        return self._in_range(cast(cells, self.type), pa.int32(), 1) if pa.types.is_date(cells.type) else None

    def cast_whole(self, texts: Array) -> Array | None:
        return self._in_range(cast(texts, self.type), pa.int32(), 1) if self._iso else None

    def cast_plain(self, texts: Array) -> Iterator[Array]:
        if self._iso:
            yield cast(kernels.only_where(kernels.matches(texts, f"^{_ISO_DAY}$"), texts), self.type)

    def parse(self, text: str, native: bool) -> Any:
        return dates.to_date(self.moment(text, native))


class Timestamp(Dated):
    type = pa.timestamp("us", "UTC")

    def from_typed(self, cells: Array) -> Array | None:
        if not pa.types.is_timestamp(cells.type):
            return None
        return self._in_range(
            cast(cells.view(pa.timestamp(cells.type.unit)), _LOCAL).view(self.type), pa.int64(), _DAY
        )

    def cast_whole(self, texts: Array) -> Array | None:
        if not self._iso:
            return None
        first = (
            call("first", texts).as_py() if texts.null_count or not len(texts) else texts[0].as_py()
        ) or ""
        has_offset = any(sign in first[10:] for sign in "Z+-")
        return self._in_range(
            cast(texts, self.type if has_offset else _LOCAL).view(self.type), pa.int64(), _DAY
        )

    def cast_plain(self, texts: Array) -> Iterator[Array]:
        forms = {f"({_ISO_TIME})?": _LOCAL, f"{_ISO_TIME}(Z|[-+][0-9]{{2}}(:?[0-9]{{2}})?)": self.type}
        for form, kind in forms.items() if self._iso else ():
            plain = kernels.only_where(kernels.matches(texts, f"^{_ISO_DAY}{form}$"), texts)
            yield cast(plain, kind).view(self.type)

    def parse(self, text: str, native: bool) -> Any:
        return dates.to_instant(self.moment(text, native))
