"""The entries of a project: one landing folder each."""

import hashlib
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.archive import AfterLoad
from filedge_dagster.config.calendar import Calendar
from filedge_dagster.config.columns import Column
from filedge_dagster.config.companions import CompanionSettings
from filedge_dagster.config.connectors import Connector
from filedge_dagster.config.durations import parse_duration
from filedge_dagster.config.platform import PlatformSettings
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.redact import redact
from filedge_dagster.core.settings import SettingsModel, anchor_path, suggest

READER_VERSION = 2
"""Raise it when a release can read files that earlier ones refused. Failed files then get a new try."""


class Entry(PlatformSettings):
    """What all entries have."""

    kind: ClassVar[str]

    dir: str = Field(min_length=1, description="The landing folder: a path, or a URL such as `s3://…`.")
    storage_options: dict[str, Any] = Field(
        default_factory=dict, repr=False, description="Passed to fsspec, for a `dir` that is a URL."
    )
    limits: Limits = Field(default_factory=Limits)
    settle_seconds: float = Field(default=2, ge=0, description="A file this fresh may still be growing.")
    expect_every: str | None = Field(
        default=None,
        pattern=r"^([1-9]\d*[smhdw])+$",
        description="The longest silence that is normal, such as `90m`, `1h` or `1d12h`.",
    )

    @property
    def expected_interval(self) -> timedelta | None:
        return parse_duration(self.expect_every) if self.expect_every else None

    def anchored(self, base: Path) -> Self:
        """This entry with its relative paths taken from `base`."""
        return self.model_copy(update={"dir": anchor_path(self.dir, base)})

    def fingerprint(self) -> str:
        """Returns a digest of the settings. When it changes, failed files are tried again."""
        left_out: dict[str, Any] = dict.fromkeys(
            ("dir", "storage_options", "after_load", "calendar", *PlatformSettings.model_fields), True
        )
        left_out["columns"] = {"__all__": {"description", "privacy_tags"}}
        settings = redact(self.model_dump_json(exclude=left_out, exclude_defaults=True))
        return hashlib.sha256(f"{READER_VERSION} {settings}".encode()).hexdigest()[:16]


class LoadingEntry(Entry):
    """An entry that can fill a table."""

    dest_table: str | None = Field(default=None, min_length=1, description="Without it, nothing is loaded.")
    connector: Connector | None = Field(default=None, description="The default is the project's.")
    retry_cap: int = Field(default=3, ge=1, description="Tries for a failure that is not the file's fault.")
    reconcile_schedule: str | None = Field(
        default="0 3 * * *",
        pattern=r"^(@\w+|\S+( +\S+){4})$",
        description="When Dagster compares the table with the audit: cron, in UTC.",
    )

    @field_validator("dest_table")
    @classmethod
    def _is_not_ours(cls, value: str | None) -> str | None:
        if value and (value.lower().startswith("_filedge_") or "\0" in value):
            raise ValueError("this name is reserved")
        return value

    def anchored(self, base: Path) -> Self:
        connector = self.connector and self.connector.anchored(base)
        return super().anchored(base).model_copy(update={"connector": connector})


class Operations(SettingsModel):
    """The codes that a change file uses."""

    insert: tuple[str | int, ...] = ()
    update: tuple[str | int, ...] = ()
    delete: tuple[str | int, ...] = ()

    @model_validator(mode="after")
    def _deletes_are_distinct(self) -> Self:
        if set(map(str, self.delete)) & set(map(str, self.insert + self.update)):
            raise ValueError("a code cannot both delete and keep a row")
        return self

    @property
    def codes(self) -> frozenset[str]:
        return frozenset(map(str, self.insert + self.update + self.delete))


class Cdc(SettingsModel):
    """How change files apply. Names are those in the file."""

    keys: tuple[str, ...] = Field(min_length=1, description="The columns that identify a row.")
    sequence_by: str = Field(description="For each key, the row with the highest value here wins.")
    operation_column: str = Field(description="The column with the change code. It need not be declared.")
    operations: Operations


class RowBounds(SettingsModel):
    """How many rows a file may have."""

    min: int | None = Field(
        default=None, ge=0, description="Unset, a snapshot needs one row, and others none."
    )
    max: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is larger than max")
        return self


class Pipeline(LoadingEntry, ReadSettings, CompanionSettings):
    """Data files, each with an optional sidecar."""

    kind = "pipeline"

    write_mode: Literal["append", "truncate", "cdc", "upsert"] = "append"
    cdc: Cdc | None = None
    keys: tuple[str, ...] = Field(default=(), description="Under `upsert`, the columns that identify a row.")
    replace_by: tuple[str, ...] = Field(
        default=(),
        description="Columns from the path or the header. A file replaces others that have the same values.",
    )
    file_pattern: str = Field(default="*", min_length=1, description="A glob; `**` covers every depth.")
    source_manifest: Literal["disabled", "optional", "required"] = "optional"
    on_reused_name: Literal["append", "replace", "fail"] | None = Field(
        default=None,
        description="What other bytes under a known name do. Unset, they fail in append mode, unless their "
        "source range follows on.",
    )
    on_overlap: Literal["warn", "hold"] | None = Field(
        default=None,
        description=(
            "`hold` keeps out a file whose range overlaps a loaded one. It is the default in append mode."
        ),
    )
    expect_rows: RowBounds = Field(default_factory=RowBounds)
    manifest_wait_seconds: float = Field(
        default=60, ge=0, description="How long a sensor's run gives a missing sidecar to arrive."
    )
    after_load: AfterLoad | None = Field(default=None, description="Moves loaded files to an archive.")
    calendar: Calendar | None = Field(default=None, description="The periods that must each have a file.")
    max_parallel_runs: int = Field(default=1, ge=1, le=64, description="Needs audit and table in Postgres.")
    batch_size: int | None = Field(default=None, description="Accepted from Filedge; has no effect.")
    stale_timeout_minutes: float | None = Field(default=None, description="Likewise.")

    @field_validator("file_pattern")
    @classmethod
    def _stays_below(cls, value: str) -> str:
        if value.startswith("/") or ".." in value.split("/"):
            raise ValueError("must stay below dir")
        return value.removeprefix("./")

    @model_validator(mode="after")
    def _can_load(self) -> Self:
        if self.dest_table or self.header_record or self.trailer_record or self.rows_matching:
            self.check_readable()
        self.check_claims("control_record", self.control_record)
        if self.control_counts_lines and self.has_format and not self.has_lines:
            raise ValueError("control_record: line_count needs a format that has lines")
        if self.delivery == "file":
            self.check_path_columns(self.file_pattern)
        if self.write_mode == "cdc":
            self._check_cdc()
        if self.by_key and self.on_reused_name == "replace":
            raise ValueError(
                f"on_reused_name: replace cannot undo changes that write_mode {self.write_mode} has applied"
            )
        if self.keys or self.write_mode == "upsert":
            self._check_keys()
        if self.replace_by:
            self._check_replace_by()
        if self.calendar:
            self._check_calendar(self.calendar)
        return self

    def column_named(self, name: str, key: str) -> Column:
        """Returns the column with this dest, or else this source. `key` is the setting that names it."""
        named = {c.source: c for c in (*self.columns, *self.row_columns)} | {c.dest: c for c in self.columns}
        if name not in named:
            raise ValueError(f"{key}: {name!r} is not a column. {suggest(name, named)}")
        return named[name]

    def _check_keys(self) -> None:
        if self.write_mode != "upsert" or not self.keys:
            raise ValueError("write_mode upsert and keys, the columns that identify a row, go together")
        for name in self.keys if self.row_columns else ():
            if self.column_named(name, "keys").encrypt:
                raise ValueError(f"keys: {name!r} cannot be compared once it is encrypted")

    def _check_replace_by(self) -> None:
        if self.write_mode != "append" or not self.dest_table:
            raise ValueError("replace_by: needs a dest_table, and write_mode append")
        for name in self.replace_by:
            if self.column_named(name, "replace_by") not in self.delivery_columns:
                raise ValueError(
                    f"replace_by: {name!r} needs `from: path` or `from: header`. "
                    "To replace single rows, use write_mode upsert"
                )

    def _check_calendar(self, calendar: Calendar) -> None:
        calendar.check_column(self.column_named(calendar.column, "calendar.column"))
        if self.dest_table == "calendar" and not self.asset_key:
            raise ValueError("calendar: its asset and the table `calendar` would have one key. Set asset_key")

    def _check_cdc(self) -> None:
        if not self.cdc:
            raise ValueError("cdc: needed for write_mode cdc")
        declared = {column.source: column for column in self.columns}
        for name in (*self.cdc.keys, self.cdc.sequence_by) if declared else ():
            if name not in declared:
                raise ValueError(f"cdc: {name!r} is not the source of a column. {suggest(name, declared)}")
            if declared[name].encrypt or (declared[name].hash and name == self.cdc.sequence_by):
                raise ValueError(f"cdc: {name!r} cannot be compared once it is encrypted or hashed")

    @property
    def allows_no_records(self) -> bool:
        return self.expect_rows.min == 0

    @property
    def delivery_columns(self) -> list[Column]:
        """The columns that have one value for a whole delivery, known before its rows are read."""
        return [column for column in self.columns if column.origin in ("path", "header")]

    @property
    def by_key(self) -> bool:
        """Whether rows overwrite one another by key."""
        return self.write_mode in ("cdc", "upsert")

    @property
    def replaces_files(self) -> bool:
        """Whether a file takes the place of earlier ones: all, or those with its `replace_by` values."""
        return self.write_mode == "truncate" or bool(self.replace_by)

    @property
    def holds_overlaps(self) -> bool:
        """Whether a file whose source range overlaps a loaded one is kept out. Snapshots never are."""
        if self.replaces_files:
            return False
        return self.on_overlap == "hold" if self.on_overlap else bool(self.dest_table and not self.by_key)

    def anchored(self, base: Path) -> Self:
        folder = self.quarantine.dir and anchor_path(self.quarantine.dir, base)
        quarantine = self.quarantine.model_copy(update={"dir": folder})
        pipeline = super().anchored(base).with_base(base)
        after_load = self.after_load and self.after_load.anchored(base, pipeline.dir, self.storage_options)
        return pipeline.model_copy(update={"quarantine": quarantine, "after_load": after_load})
