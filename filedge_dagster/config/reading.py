"""Settings that turn a file's bytes into typed rows."""

import difflib
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.columns import (
    NUMBER_TYPES,
    Column,
    DateFormat,
    DecimalMark,
    Encoding,
    Origin,
    Timezone,
)
from filedge_dagster.config.formats import FormatSettings
from filedge_dagster.config.patterns import COUNT_GROUPS, Regex, group_names, is_claim, summed_dests
from filedge_dagster.config.wrappings import WrappingSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.settings import SettingsModel, suggest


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

    columns: tuple[Column, ...] = Field(default=(), description="Parquet, Avro and ORC need none.")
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
    header_record: Regex = Field(
        default=None, description="A regular expression for the first line, which is no data."
    )
    trailer_record: Regex = Field(
        default=None, description="A regular expression for the last line, which is no data."
    )
    rows_matching: Regex = Field(
        default=None, description="Only lines in which this regular expression is found are data."
    )
    width_unit: Literal["characters", "bytes"] | None = Field(
        default=None, description="What `start` and `width` count in a fixed-width file."
    )
    on_new_column: Literal["warn", "ignore", "fail", "add"] = Field(
        default="warn", description="What a column that is not declared does. Only `add` loads it."
    )
    show_values: bool = Field(default=False, description="Quote cells' values in errors, not their shapes.")
    timezone: Timezone = None
    date_format: DateFormat = None
    decimal_mark: DecimalMark | None = Field(default=None, description="The decimal mark of all columns.")
    null_values: tuple[str, ...] = Field(
        default=("NA", "N/A", "NULL", "\\N"), description="Words for a missing value, outside text columns."
    )
    path_regex: Regex = Field(default=None, description="Its named groups are values from the path.")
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
        owners = {column.source: column.source for column in self.row_columns}
        for column in self.row_columns:
            for alias in column.aliases:
                if owners.setdefault(alias, column.source) != column.source:
                    raise ValueError(f"columns: {alias!r} names both {owners[alias]!r} and {column.source!r}")
        if self.escape and (self.escape in (self.delimiter or ",;|\t") + " " or not self.quoting):
            raise ValueError("escape: needs quoting, and cannot be a space or a separator")
        if self.format == "fixed_width":
            spans = [(c.start, c.start + c.width, c.source) for c in self.columns if c.start and c.width]
            if not spans or len(spans) < len(self.row_columns):
                raise ValueError("columns: format fixed_width needs start and width on each")
            for (_, end, first), (start, _, second) in pairwise(spans):
                if start < end:
                    raise ValueError(f"columns: {second!r} starts before the end of {first!r}")
        return self

    @model_validator(mode="after")
    def _records_fit(self) -> Self:
        for key in ("header_record", "trailer_record", "rows_matching"):
            if getattr(self, key) and not self.has_lines:
                raise ValueError(f"{key}: only for a format whose records are lines of text")
        if self.header_record and self.header_row == 1 and self.format in ("csv", "tsv"):
            raise ValueError("header_row: line 1 is the header_record. Count it too, or remove header_row")
        for origin, pattern in (("header", self.header_record), ("trailer", self.trailer_record)):
            key, groups = f"{origin}_record", group_names(pattern)
            sources = [column.source for column in self.columns if column.origin == origin]
            for source in sources:
                if source not in groups:
                    remedy = f"{key} needs the group (?P<{source}>…)"
                    raise ValueError(f"columns: {source!r} is from: {origin}, so {remedy}")
            self.check_claims(key, pattern, sources)
        return self

    @model_validator(mode="after")
    def _path_groups_are_spelt_right(self) -> Self:
        groups, sources = group_names(self.path_regex), [c.source for c in self.columns_from("path")]
        unused = [group for group in groups if group not in sources and group != "version"]
        for source in sources:
            if source not in groups and (
                alike := difflib.get_close_matches(source.lower(), unused, cutoff=0.8)
            ):
                raise ValueError(f"columns: path_regex has no group {source!r}. Did you mean {alike[0]!r}?")
        return self

    @property
    def row_columns(self) -> tuple[Column, ...]:
        """The columns whose values are in the rows, which are those without `from`."""
        return tuple(column for column in self.columns if not column.origin)

    def columns_from(self, origin: Origin) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.origin == origin)

    def for_repaired_rows(self) -> Self:
        """Returns the settings for rows from quarantine, without those for the sender's files."""
        unset = dict.fromkeys(("encoding", "header_record", "trailer_record", "rows_matching"))
        return self.model_copy(update={**unset, "skip_footer": 0})

    def check_claims(self, key: str, pattern: str | None, sources: Sequence[str] = ()) -> None:
        """Raises `ValueError` if the expression under `key` makes a claim that cannot be checked.

        `sources` are its groups that fill columns.
        """
        columns = {column.dest: column for column in self.row_columns}
        for dest in summed_dests(pattern):
            if dest not in columns:
                cause = f"sum_{dest} needs a column of the rows with the dest {dest!r}"
                raise ValueError(f"{key}: {cause}. {suggest(dest, columns)}")
            if columns[dest].base_type not in NUMBER_TYPES or columns[dest].protected:
                raise ValueError(f"{key}: sum_{dest} needs an integer, decimal or float that is not hashed")
        # A misspelt claim would go unchecked.
        for group in (name for name in group_names(pattern) if not is_claim(name) and name not in sources):
            known = [*COUNT_GROUPS, *(f"sum_{dest}" for dest in columns)]
            if alike := difflib.get_close_matches(group.lower(), known, cutoff=0.85):
                raise ValueError(f"{key}: the group {group!r} claims nothing. Did you mean {alike[0]!r}?")

    def check_path_columns(self, file_pattern: str) -> None:
        """Raises `ValueError` for a column from the path that no file under this pattern can fill."""
        for column in () if "/" in file_pattern or "**" in file_pattern else self.columns_from("path"):
            if (source := column.source) not in group_names(self.path_regex):
                raise ValueError(
                    f"columns: {source!r} is from: path, so path_regex needs the group (?P<{source}>…). "
                    f"For folders such as {source}=…, set a file_pattern that looks into them: `**/*`"
                )

    def check_readable(self) -> None:
        """Raises `ValueError` unless these settings say enough to read a file into a table."""
        if not self.has_format:
            raise ValueError("format: needed with dest_table")
        if not self.row_columns and not self.is_self_describing:
            raise ValueError(
                f"columns: needed for {self.format_name}. `filedge-dagster inspect FILE` suggests them"
            )
