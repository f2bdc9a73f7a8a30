"""The settings of a Rivet entry, which covers one export or a folder of exports."""

import re
from collections import Counter
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.columns import Encrypt, Hash
from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.config.platform import AssetSettings
from filedge_dagster.core.settings import SettingsModel

PLACEHOLDER = "{export}"
_CHANGE_COLUMNS = ("__op", "__pos", "__seq")


def column_key(name: str) -> str:
    """Returns what is compared of a column's name: all but its case, spaces, `_` and `-`."""
    return name if name in _CHANGE_COLUMNS else re.sub(r"[\s_-]", "", name).casefold()


class RivetColumn(SettingsModel):
    """What is declared about one column of an export. Its type stays the export's."""

    source: str = Field(min_length=1, description="The name in the export.")
    encrypt: Encrypt | None = None
    hash: Hash | None = None
    privacy_tags: tuple[str, ...] = Field(default=(), description="Kinds of personal data that it holds.")
    description: str | None = Field(default=None, description="Shown in Dagster and in `dbt-sources`.")

    @property
    def dest(self) -> str:
        return self.source

    @property
    def protected(self) -> bool:
        return bool(self.encrypt or self.hash)


class RowSettings(SettingsModel):
    """How an export's rows reach their table."""

    keyset: Literal["replace", "add"] | None = Field(
        default=None, description="Whether a keyset run is a whole copy, or `keyset_incremental`."
    )
    keys: tuple[str, ...] | None = Field(
        default=None, description="Keep one row for each value of these columns. `[]` keeps every version."
    )
    exclude_columns: tuple[str, ...] = Field(default=(), description="Columns that are not loaded.")
    columns: tuple[RivetColumn, ...] = Field(default=(), description="Columns to protect or to describe.")

    @property
    def concealed(self) -> dict[str, str]:
        """The names of the columns whose values must appear nowhere, by their `column_key`."""
        names = *self.exclude_columns, *(column.source for column in self.columns if column.protected)
        return {column_key(name): name for name in names}

    @model_validator(mode="after")
    def _has_sound_columns(self) -> Self:
        self.check_columns()
        return self

    def check_columns(self) -> None:
        """Raises `ValueError` if the keys about columns contradict one another."""
        for key, times in Counter(column_key(column.source) for column in self.columns).items():
            if times > 1:
                name = next(column.source for column in self.columns if column_key(column.source) == key)
                raise ValueError(f"columns: {name!r} is listed {times} times")
        if ours := [name for name in _CHANGE_COLUMNS if name in self.concealed]:
            raise ValueError(f"{ours[0]} orders Rivet's changes, so it cannot be left out or protected")
        unusable = *self.exclude_columns, *(column.source for column in self.columns if column.encrypt)
        for name in self.keys or ():
            if column_key(name) in map(column_key, unusable):
                raise ValueError(
                    f"keys: {name!r} cannot be compared once it is left out or encrypted. Hash it"
                )


class ExportSettings(RowSettings, AssetSettings):
    """What differs for one export of an entry that has many."""

    dest_table: str | None = Field(default=None, min_length=1, description="Its table, if not the usual one.")
    expect_every: str | None = LoadingEntry.model_fields["expect_every"]  # type: ignore[assignment]
    ignore: bool = Field(default=False, description="Pass over this folder.")


class Rivet(RowSettings, LoadingEntry):
    """The prefix of one Rivet export, or with `{export}` in `dest_table`, a folder of such prefixes."""

    kind = "rivet"

    exports: dict[str, ExportSettings] = Field(
        default_factory=dict, description="The keys of single exports, by the name of their folder."
    )
    manifest_wait_seconds: float = Field(
        default=60, ge=0, description="How long a sensor waits for `_SUCCESS` after a manifest."
    )

    @field_validator("exports", mode="before")
    @classmethod
    def _names_are_text(cls, exports: Any) -> Any:
        if not isinstance(exports, dict):
            return exports
        return {str(folder).rstrip("/"): keys or {} for folder, keys in exports.items()}

    @model_validator(mode="after")
    def _has_sound_exports(self) -> Self:
        if odd := re.search(r"\{(?!export\})\w+\}", self.dest_table or ""):
            raise ValueError(f"dest_table: {odd[0]} stands for nothing. Did you mean {PLACEHOLDER}?")
        if self.exports and not self.has_exports:
            raise ValueError(
                f'exports: needs a dest_table with {PLACEHOLDER} in it, as in "raw_{PLACEHOLDER}"'
            )
        if self.asset_key and self.has_exports:
            raise ValueError("asset_key: each export has a table of its own. Set it under exports")
        for folder, settings in self.exports.items():
            try:
                if not folder or "/" in folder or PLACEHOLDER in (settings.dest_table or ""):
                    raise ValueError("it must name one folder directly below dir, and one table")
                self._with_settings(settings).check_columns()
            except ValueError as error:
                raise ValueError(f"exports.{folder}: {error}") from None
        return self

    @property
    def has_exports(self) -> bool:
        return PLACEHOLDER in (self.dest_table or "")

    def table_of(self, folder: str) -> str:
        """Returns an export's table. In its folder's name, all but letters and digits become `_`."""
        chosen = self.exports[folder].dest_table if folder in self.exports else None
        return chosen or (self.dest_table or "").replace(PLACEHOLDER, re.sub(r"\W", "_", folder))

    def export(self, folder: str) -> Self:
        """Returns the entry of the export in a folder below `dir`, whether or not the folder exists."""
        values: dict[str, Any] = {"dest_table": self.table_of(folder), "exports": {}}
        if "dir" not in self.unset_variables:
            values["dir"] = f"{self.dir.rstrip('/')}/{folder}"
        return self._with_settings(self.exports.get(folder) or ExportSettings()).model_copy(update=values)

    def is_ignored(self, folder: str) -> bool:
        return folder in self.exports and self.exports[folder].ignore

    def _with_settings(self, settings: ExportSettings) -> Self:
        """Returns this entry with an export's keys. Its columns and tags add to the entry's."""
        values = {key: getattr(settings, key) for key in settings.model_fields_set - {"ignore"}}
        columns = {column_key(column.source): column for column in self.columns}
        for own in settings.columns:
            given = {key: getattr(own, key) for key in own.model_fields_set}
            columns[column_key(own.source)] = columns.get(column_key(own.source), own).model_copy(
                update=given
            )
        values["columns"] = tuple(columns.values())
        values["exclude_columns"] = tuple(dict.fromkeys(self.exclude_columns + settings.exclude_columns))
        return self.model_copy(update=values | {"tags": self.tags | settings.tags})
