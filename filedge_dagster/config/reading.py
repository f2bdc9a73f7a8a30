"""Settings that turn a file's bytes into typed rows."""

from typing import Literal

from pydantic import Field

from filedge_dagster.config.base import Model
from filedge_dagster.config.limits import Limits

Format = Literal["csv", "tsv", "ndjson", "parquet", "fixed_width", "excel"]


class Column(Model):
    """One column of the table, and where the file has it."""

    source: str = Field(description="The name in the file.")
    dest: str = Field(description="The name in the table.")
    type: str = Field(description="string, integer, float, boolean, date, timestamp, decimal(p,s) or json.")
    required: bool = Field(default=True, description="Whether a missing value is an error.")


class Quarantine(Model):
    """Set bad rows aside and load the rest, up to a threshold."""

    enabled: bool = False
    dir: str | None = None
    max_invalid_rows: int | None = None
    max_invalid_fraction: float | None = None


class ReadSettings(Model):
    """How files are read."""

    format: Format
    columns: tuple[Column, ...] = ()
    quarantine: Quarantine = Field(default_factory=Quarantine)
    limits: Limits = Field(default_factory=Limits)
