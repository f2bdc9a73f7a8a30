"""The settings that choose a file's reader."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from filedge_dagster.core.settings import SettingsModel

Format = Literal["csv", "tsv", "ndjson", "json", "xml", "parquet", "avro", "orc", "fixed_width", "excel"]


class Excel(SettingsModel):
    """Which part of a workbook is read."""

    sheet: str | int = Field(description="A name, or an index from 0.")


class FormatSettings(SettingsModel):
    """Which reader is used, and where in a file it finds the records."""

    format: Format | None = Field(default=None, description="Applied to every file, whatever its name.")
    reader: str | None = Field(default=None, description="`module:function`, in place of `format`.")
    records: str | None = Field(
        default=None, min_length=1, description="JSON: the path of the array. XML: the element's name."
    )
    excel: Excel | None = None
    _base: Path | None = PrivateAttr(default=None)

    @field_validator("reader")
    @classmethod
    def _names_a_function(cls, value: str | None) -> str | None:
        if value is not None and (not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", value) or ".py:" in value):
            raise ValueError("must be module:function, such as edi:read for the function read in edi.py")
        return value

    @model_validator(mode="after")
    def _keys_fit_the_format(self) -> Self:
        if self.format and self.reader:
            raise ValueError("reader: takes the place of format, so set only one of them")
        if self.excel and self.format != "excel":
            raise ValueError("excel: only for format excel")
        if self.records and (self.reader or self.format not in (None, "json", "xml")):
            raise ValueError("records: only for format json or xml")
        return self

    @property
    def format_name(self) -> str | None:
        """The format, or `reader` for a reader of the user's own."""
        return "reader" if self.reader else self.format

    @property
    def has_format(self) -> bool:
        return self.format_name is not None

    @property
    def is_self_describing(self) -> bool:
        """Whether files carry their own typed columns, so that none need be declared."""
        return self.format in ("parquet", "avro", "orc")

    @property
    def has_own_null(self) -> bool:
        """Whether the format tells a missing value from empty text."""
        return self.is_self_describing or self.format_name in ("ndjson", "json", "reader")

    @property
    def has_lines(self) -> bool:
        """Whether each record is a line of text, so that a file can grow, or start with another's lines."""
        return self.format_name in (None, "csv", "tsv", "ndjson", "fixed_width")

    @property
    def allows_no_records(self) -> bool:
        """Whether the config says that a file may be empty, so that an XML file may lack `records`."""
        return False

    @property
    def base(self) -> Path:
        """The folder from which `reader` is imported. It is no setting, so no fingerprint depends on it."""
        return self._base or Path.cwd()

    def with_base(self, base: Path) -> Self:
        """Returns these settings for a project file in the folder `base`, unless they have a folder."""
        if not self.reader or self._base:
            return self
        copy = self.model_copy()
        copy._base = base.resolve()
        return copy
