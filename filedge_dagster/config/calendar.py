"""The settings that say which periods must each have a file."""

import re
from collections.abc import Container
from datetime import date, datetime, time
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from filedge_dagster.config.columns import Column, Timezone
from filedge_dagster.core.settings import SettingsModel, suggest

_FIRST_YEAR, _FIRST_HOURLY_YEAR, _LAST_YEAR = 1970, 2000, 2999
_LONGEST_DUE_DIGITS = 4


def _date_or_time(value: Any) -> date:
    """Reads an ISO month, date or time, also in the forms that YAML gives them."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    text += "-01" * bool(re.fullmatch(r"\d{4}-\d\d", text))
    try:
        return date.fromisoformat(text) if len(text) <= len("2026-01-02") else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a date such as 2026-01-02, or a time such as 2026-01-02T06:00"
        ) from None


def _holiday(value: Any) -> date | str:
    """Reads a date, or the code of a country or market. Other YAML readers than ours turn `NO` into false."""
    if value is False or (isinstance(value, str) and value[:1].isalpha()):
        holidays_of(code := value or "NO")
        return code
    day = _date_or_time(value)
    if isinstance(day, datetime):
        raise ValueError(f"{day.isoformat()} has a time. A holiday is a whole day, such as {day.date()}")
    return day


@cache
def holidays_of(code: str) -> Container[date]:
    """Returns the holidays of a country or market, such as `NO`, `US-NY` or `NYSE`. Raises `ValueError`."""
    import holidays
    from holidays.registry import COUNTRIES, FINANCIAL

    name, _, subdivision = code.upper().partition("-")
    known = {alias.upper(): alias for names in (*COUNTRIES.values(), *FINANCIAL.values()) for alias in names}
    if name not in known:
        raise ValueError(
            f"{code!r} is no country or market of the holidays package. {suggest(name, known)} "
            "Give a code such as NO, US-NY or NYSE, or a list of dates"
        )
    whole = holidays.country_holidays(known[name])
    parts = {part.upper(): part for part in whole.subdivisions}
    if subdivision and subdivision not in parts:
        raise ValueError(f"{name} has no subdivision {subdivision!r}. {suggest(subdivision, parts)}")
    return holidays.country_holidays(known[name], subdiv=parts[subdivision]) if subdivision else whole


_Bound = Annotated[datetime | date, BeforeValidator(_date_or_time, json_schema_input_type=str)]
_Holiday = Annotated[date | str, BeforeValidator(_holiday, json_schema_input_type=str | Literal[False])]


class Calendar(SettingsModel):
    """The periods that must each have a file."""

    column: str = Field(description="A date or timestamp column from the path or the header.")
    start: _Bound = Field(description="The first period. Weeks begin on its day of the week.")
    end: _Bound | None = Field(default=None, description="The last period, if there is one.")
    every: Literal["hour", "day", "weekday", "week", "month"] = "day"
    holidays: Annotated[
        tuple[_Holiday, ...],
        BeforeValidator(
            lambda value: value if isinstance(value, list | tuple) else [] if value is None else [value],
            json_schema_input_type=str | Literal[False] | list[str | Literal[False]] | None,
        ),
    ] = Field(
        default=(),
        description="A country or market such as `NO`, `US-NY` or `NYSE`, dates, or a list of both.",
    )
    due: str | None = Field(
        default=None,
        description=(
            "How long after a period's start its file is late, such as `1d6h`. The default is its length."
        ),
    )
    timezone: Timezone = Field(
        default="UTC", description="The zone on whose wall clock periods start and fall due."
    )

    @field_validator("due", mode="before")
    @classmethod
    def _is_a_duration(cls, value: Any) -> Any:
        if value is not None and not re.fullmatch(
            rf"(\d{{1,{_LONGEST_DUE_DIGITS}}}[smhdw]){{1,5}}", str(value)
        ):
            raise ValueError(
                f"{value!r} is not a time after the period's start, such as 18h, "
                "9h30m or 1d6h (06:00 the next day)"
            )
        return value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        earliest = _FIRST_HOURLY_YEAR if self.every == "hour" else _FIRST_YEAR
        if not earliest <= self.start.year <= _LAST_YEAR:
            raise ValueError(
                f"start must lie in the years {earliest} to {_LAST_YEAR}. "
                "Give the first period that has a file"
            )
        if self.end and not earliest <= self.end.year <= _LAST_YEAR:
            raise ValueError(
                f"end must lie in the years {earliest} to {_LAST_YEAR}. For a feed that goes on, leave it out"
            )
        if self.latest and self.latest < self.earliest:
            raise ValueError("end is before start. It is the last period: correct it, or leave it out")
        if self.holidays and self.every in ("week", "month"):
            raise ValueError(f"holidays cannot skip a {self.every}. Remove them, and allow for them in due")
        return self

    @property
    def earliest(self) -> datetime:
        """`start` on the wall clock, without a zone."""
        return self.wall_time(self.start, time.min)

    @property
    def latest(self) -> datetime | None:
        """`end` on the wall clock, without a zone. A date stands for all of that day."""
        return self.wall_time(self.end, time.max) if self.end else None

    def wall_time(self, value: date, default: time = time.min) -> datetime:
        """Returns what the calendar's clock shows at a time. A date gets the `default` time of day."""
        if not isinstance(value, datetime):
            return datetime.combine(value, default)
        from zoneinfo import ZoneInfo

        return (
            value.astimezone(ZoneInfo(self.timezone or "UTC")).replace(tzinfo=None) if value.tzinfo else value
        )

    def check_column(self, column: Column) -> None:
        """Raises `ValueError` unless a column can tell each file's period."""
        if column.origin not in ("path", "header"):
            raise ValueError(
                f"calendar.column: {self.column!r} needs `from: path` or `from: header`, "
                "so that each file has one period. For a feed without dates, use expect_every"
            )
        types = ("timestamp",) if self.every == "hour" else ("date", "timestamp")
        if column.type not in types:
            raise ValueError(
                f"calendar.column: {self.column!r} needs type {' or '.join(types)} for every: {self.every}"
            )
