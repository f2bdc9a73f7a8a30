"""The settings that choose a file's reader."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from filedge_dagster.core.settings import SettingsModel

Format = Literal["csv", "tsv", "ndjson", "parquet", "fixed_width", "excel"]


class Excel(SettingsModel):
    """Which part of a workbook is read."""

    sheet: str | int = Field(description="A name, or an index from 0.")


class FormatSettings(SettingsModel):
    """Which reader is used, and where in a file it finds the records."""

    format: Format | None = Field(default=None, description="Applied to every file, whatever its name.")
    excel: Excel | None = None

    @model_validator(mode="after")
    def _keys_fit_the_format(self) -> Self:
        if self.excel and self.format != "excel":
            raise ValueError("excel: only for format excel")
        return self

    @property
    def has_format(self) -> bool:
        return self.format is not None

    @property
    def is_self_describing(self) -> bool:
        """Whether files carry their own typed columns, so that none need be declared."""
        return self.format == "parquet"

    @property
    def has_lines(self) -> bool:
        """Whether each record is a line of text, so that a file can grow, or start with another's lines."""
        return self.format not in ("parquet", "excel")

    def with_base(self, base: Path) -> Self:
        """Returns these settings for a project file in the folder `base`."""
        return self
