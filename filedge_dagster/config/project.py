"""A project: its entries, and what they share."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

from pydantic import Field, PrivateAttr, field_validator, model_validator

from filedge_dagster.config.connectors import Connector, DatabaseConnector, check_audit_url
from filedge_dagster.config.defaults import check_defaults, with_defaults
from filedge_dagster.config.entries import Entry, LoadingEntry, Pipeline
from filedge_dagster.config.observed import Corpus, Moose, Precept
from filedge_dagster.config.platform import KeyText, SensorStatus
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.config.validation import validate
from filedge_dagster.config.variables import DeferringModel
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.redact import redact_url
from filedge_dagster.core.settings import SettingsModel, anchor_sqlite_url, suggest

E = TypeVar("E", bound=Entry)
SECTIONS: Mapping[str, type[Entry]] = {
    "pipelines": Pipeline,
    "rivet": Rivet,
    "precept": Precept,
    "moose": Moose,
    "corpora": Corpus,
}
_DEFAULT_AUDIT = "sqlite:///var/audit.db"
_DEFAULT_CONNECTOR = {"type": "duckdb", "path": "var/warehouse.duckdb"}


class Link(SettingsModel):
    """An edge between two assets, each given by its key with `/` between the parts."""

    upstream: KeyText = Field(alias="from", min_length=1)
    downstream: KeyText = Field(alias="to", min_length=1)


class AlertRoute(SettingsModel):
    """Who is told."""

    to: tuple[str, ...] = Field(min_length=1, repr=False, description="Apprise URLs.")
    sources: tuple[str, ...] = Field(
        default=(), description="Globs over `source_type/source_name`, or over entry names. None: all."
    )


class Project(DeferringModel):
    """The content of `filedge.yaml`.

    The sections hold the entries as they were declared. `entries` and `entry` add what they share.
    """

    deferrable: ClassVar = {
        "audit_db_url": _DEFAULT_AUDIT,
        "connector": _DEFAULT_CONNECTOR,
        "alerts": (),
        "webserver_url": None,
    }
    nested: ClassVar = (*SECTIONS, "defaults")

    audit_db_url: str = Field(default=_DEFAULT_AUDIT, repr=False, description="SQLite or Postgres.")
    connector: Connector = Field(default_factory=lambda: DatabaseConnector.model_validate(_DEFAULT_CONNECTOR))
    defaults: dict[str, Any] = Field(
        default_factory=dict, repr=False, description="Keys for every entry that can take them."
    )
    pipelines: dict[str, Pipeline] = Field(default_factory=dict)
    rivet: dict[str, Rivet] = Field(default_factory=dict)
    precept: dict[str, Precept] = Field(default_factory=dict)
    moose: dict[str, Moose] = Field(default_factory=dict)
    corpora: dict[str, Corpus] = Field(default_factory=dict)
    links: tuple[Link, ...] = ()
    alerts: tuple[AlertRoute, ...] = ()
    limits: Limits = Field(default_factory=Limits, description="The default for all entries.")
    webserver_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^/@]+",
        description="Dagster's webserver. A sensor asks it to reload when the graph lacks something.",
    )
    sensor_status: SensorStatus = Field(default="running", description="How sensors and schedules start.")
    alert_sensor_name: str | None = Field(
        default=None, pattern=r"^[A-Za-z0-9_]+$", description="The name of the sensor that sends alerts."
    )
    _base: Path | None = PrivateAttr(default=None)
    _file: Path | None = PrivateAttr(default=None)
    _entry_files: Mapping[str, Path] = PrivateAttr(default={})

    _audit_db_url = field_validator("audit_db_url")(check_audit_url)

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "include" in data:
            raise ValueError("include: only a file can include others. Read it with load_project")
        if not (defaults := data.get("defaults")):
            return data
        check_defaults(defaults, SECTIONS.values())
        return data | {
            section: {name: with_defaults(keys, defaults, model) for name, keys in data[section].items()}
            for section, model in SECTIONS.items()
            if isinstance(data.get(section), dict)
        }

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """All entries by name, each with the project's connector and limits unless it has its own."""
        return {
            name: self._completed(e) for section in SECTIONS for name, e in getattr(self, section).items()
        }

    def entry(self, name: str) -> Entry:
        """Returns an entry, or for `N/<folder>` one export of an entry that has many."""
        if (owner := self.owner_of(name)) != name:
            return cast(Rivet, self.entries[owner]).export(name.rpartition("/")[2])
        if name not in self.entries:
            cause = f"no entry is named {redact_url(name)!r}"  # It may be a misplaced URL.
            raise ConfigError("unknown_entry", f"{cause}. {suggest(name, self.entries)}")
        return self.entries[name]

    def has_exports(self, name: str) -> bool:
        """Whether this is the name of a Rivet entry that has many exports."""
        return name in self.rivet and self.rivet[name].has_exports

    def owner_of(self, name: str) -> str:
        """Returns the entry that has the export `N/<folder>`. Any other name is returned as it is."""
        owner, _, folder = name.rpartition("/")
        return owner if folder.strip(".") and self.has_exports(owner) else name

    @property
    def table_writers(self) -> list[str]:
        """The entries that name a table, and the exports that are given one."""
        names = [n for n, e in self.entries.items() if isinstance(e, LoadingEntry) and e.dest_table]
        exports = ((n, folder, keys) for n, e in self.rivet.items() for folder, keys in e.exports.items())
        return names + [f"{n}/{folder}" for n, folder, keys in exports if keys.dest_table and not keys.ignore]

    def share_a_table(self, *names: str) -> bool:
        """Whether these entries or exports all write one table."""
        addresses = set()
        for entry in (cast(LoadingEntry, self.entry(name)) for name in names):
            if "connector" in entry.unset_variables or not (entry.connector and entry.dest_table):
                return False
            addresses.add(entry.connector.table_address(entry.dest_table))
        return len(addresses) == 1

    @property
    def file(self) -> Path | None:
        """The file that the project was read from."""
        return self._file

    def file_of(self, name: str) -> Path | None:
        """Returns the file that declares an entry."""
        return self._entry_files.get(name)

    def read_from(self, file: Path, entry_files: Mapping[str, Path]) -> Self:
        """Returns a copy that knows its file, and the file of each entry."""
        copy = self._with({})
        copy._file, copy._entry_files = file, entry_files
        return copy

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Returns a copy with other top-level keys, which are checked and which reach the entries.

        Relative paths in them start at the working directory. Raises `ConfigError`.
        """
        if "defaults" in (update := update or {}):
            cause = "defaults: the entries have taken theirs. Give new ones to load_project as overrides"
            raise ConfigError("invalid_config", cause)
        changes = validate(type(self), {**update, "defaults": self.defaults}, "model_copy")
        changes = changes._resolved(Path.cwd()) if self._base else changes
        unset = changes.unset_variables
        copy = self._with({key: getattr(changes, key) for key in update if key not in unset}, deep)
        copy.mark_unset(unset)
        if self._base and update.keys() & {"connector", *SECTIONS}:
            copy._check_entries()
        return copy

    def anchored(self, base: Path) -> Self:
        """Returns this project with relative paths taken from `base`. Once done, it is not done again."""
        if self._base:
            return self
        project = self._resolved(base)
        project._check_entries()
        return project

    def _with(self, values: Mapping[str, Any], deep: bool = False) -> Self:
        copy = super().model_copy(update=values, deep=deep)
        vars(copy).pop("entries", None)
        return copy

    def _resolved(self, base: Path) -> Self:
        values: dict[str, Any] = {
            section: {name: anchor_entry(entry, base) for name, entry in getattr(self, section).items()}
            for section in SECTIONS
        }
        if "audit_db_url" not in self.unset_variables:
            values["audit_db_url"] = anchor_sqlite_url(self.audit_db_url, base)
        if "connector" not in self.unset_variables:
            values["connector"] = self.connector.anchored(base)
        project = self._with(values)
        project._base = base
        return project

    def _completed(self, entry: Entry) -> Entry:
        limits = self.limits.model_copy(update=entry.limits.model_dump(exclude_unset=True))
        values: dict[str, Any] = {
            "limits": limits,
            "sensor_status": entry.sensor_status or self.sensor_status,
        }
        if (
            isinstance(entry, LoadingEntry)
            and "connector" not in entry.unset_variables
            and not entry.connector
        ):
            if variable := self.unset_variables.get("connector"):
                return entry.model_copy(update=values).mark_unset({"connector": variable})
            values["connector"] = self.connector
        return entry.model_copy(update=values)

    def _check_entries(self) -> None:
        seen: dict[str, str] = {}
        for section in SECTIONS:
            for name in getattr(self, section):
                if not name or name == "source" or self.owner_of(name) != name:
                    raise ConfigError("invalid_config", f"{section}: an entry cannot be named {name!r}")
                if (plain := identifier(name)) in seen:
                    raise ConfigError(
                        "invalid_config", f"{section}.{name}: too like the name of {seen[plain]}"
                    )
                seen[plain] = f"{section}.{name}"
        self._check_tables()

    def _check_tables(self) -> None:
        """Refuses two entries that write one table, since they would overwrite each other's markers."""
        namesakes: dict[str, list[str]] = {}
        for name in self.table_writers:
            table = cast(LoadingEntry, self.entry(name)).dest_table or ""
            # Only tables with a like name are compared, since reading a Postgres URL imports the driver.
            earlier = namesakes.setdefault(table.lower().rpartition(".")[2], [])
            if owner := next((other for other in earlier if self.share_a_table(other, name)), None):
                cause = f"{owner} and {name} both write the table {table!r}"
                raise ConfigError("invalid_config", f"{cause}. Give each its own, and join them in a view")
            earlier.append(name)


def anchor_entry(entry: E, base: Path) -> E:
    """Returns an entry with its relative paths taken from `base`, even if some keys lack their variables."""
    unset = entry.unset_variables
    return (
        entry.model_copy(update={key: entry.deferrable[key] for key in unset})
        .anchored(base)
        .mark_unset(unset)
    )


def identifier(name: str) -> str:
    """Returns a name in the form that Dagster allows for jobs, sensors, groups and resources."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if plain[:1].isalpha() else f"entry_{plain}"
