"""Settings that turn a file's bytes into typed rows."""

from collections import Counter
from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.columns import Column, DateFormat, DecimalMark, Encoding, Timezone
from filedge_dagster.config.formats import FormatSettings
from filedge_dagster.config.wrappings import WrappingSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.settings import SettingsModel


class Quarantine(SettingsModel):
    """Set bad rows aside and load the rest, up to a threshold."""

    enabled: bool = False
    dir: str | None = Field(default=None, description="The local folder that receives the bad rows.")
    max_invalid_rows: int | None = Field(default=None, ge=0, description="More bad rows fail the file.")
    max_invalid_fraction: float | None = Field(
        default=None, ge=0, le=1, description="A larger share of bad rows fails the file."
    )

    @model_validator(mode="after")
    def _has_a_place_and_a_threshold(self) -> Self:
        if self.enabled and (not self.dir or "://" in self.dir):
            raise ValueError("needs dir, a local folder")
        if self.enabled and self.max_invalid_rows is None and self.max_invalid_fraction is None:
            raise ValueError("needs max_invalid_rows or max_invalid_fraction")
        return self


class ReadSettings(FormatSettings, WrappingSettings):
    """How files are read. What is left unset is worked out for each file."""

    columns: tuple[Column, ...] = Field(default=(), description="Parquet needs none.")
    encoding: Encoding = Field(default=None, description="A Python codec name. The default is UTF-8.")
    delimiter: str | None = Field(default=None, description="The character between cells.")
    quoting: bool = Field(default=True, description="False if a double quote is an ordinary character.")
    escape: str | None = Field(default=None, description="The character that escapes a quote.")
    skip_initial_space: bool | None = Field(
        default=None, description="Whether a space after each separator is padding, and no part of the value."
    )
    header_row: int | None = Field(
        default=None, ge=0, description="The line or row of the header, from 1. 0 if there is none."
    )
    skip_footer: int | None = Field(
        default=None, ge=0, description="How many lines or rows at the end are no data. 0 keeps a totals row."
    )
    width_unit: Literal["characters", "bytes"] | None = Field(
        default=None, description="What `start` and `width` count in a fixed-width file."
    )
    on_new_column: Literal["warn", "ignore", "fail"] = Field(
        default="warn", description="What a column that is not declared does. It is never loaded."
    )
    show_values: bool = Field(default=False, description="Quote cells' values in errors, not their shapes.")
    timezone: Timezone = None
    date_format: DateFormat = None
    decimal_mark: DecimalMark | None = Field(default=None, description="The decimal mark of all columns.")
    null_values: tuple[str, ...] = Field(
        default=("NA", "N/A", "NULL", "\\N"), description="Words for a missing value, outside text columns."
    )
    path_regex: str | None = Field(default=None, description="Its named groups are values from the path.")
    quarantine: Quarantine = Field(default_factory=Quarantine)
    limits: Limits = Field(default_factory=Limits)

    @field_validator("quarantine", mode="before")
    @classmethod
    def _empty_is_off(cls, value: object) -> object:
        return {} if value is None else value

    @field_validator("delimiter", "escape")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("\\t", "tab") else value
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n\0'):
            raise ValueError("must be one ASCII character, and no quote or line break")
        return value

    @model_validator(mode="after")
    def _fits_the_format(self) -> Self:
        names = Counter(column.dest.lower() for column in self.columns)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"columns: two have the dest {repeated[0]!r}")
        owners = {column.source: column.source for column in self.columns}
        for column in self.columns:
            for alias in column.aliases:
                if owners.setdefault(alias, column.source) != column.source:
                    raise ValueError(f"columns: {alias!r} names both {owners[alias]!r} and {column.source!r}")
        if self.escape and (self.escape in (self.delimiter or ",;|\t") + " " or not self.quoting):
            raise ValueError("escape: needs quoting, and cannot be a space or a separator")
        if self.format == "fixed_width":
            spans = [(c.start, c.start + c.width, c.source) for c in self.columns if c.start and c.width]
            if not spans or len(spans) < len(self.columns):
                raise ValueError("columns: format fixed_width needs start and width on each")
            for (_, end, first), (start, _, second) in pairwise(spans):
                if start < end:
                    raise ValueError(f"columns: {second!r} starts before the end of {first!r}")
        return self

    def check_readable(self) -> None:
        """Raises `ValueError` unless these settings say enough to read a file into a table."""
        if not self.has_format:
            raise ValueError("format: needed with dest_table")
        if not self.columns and not self.is_self_describing:
            raise ValueError(
                f"columns: needed for {self.format}. `filedge-dagster inspect FILE` suggests them"
            )
