"""A project: its entries, and what they share."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.connectors import Connector, check_audit_url
from filedge_dagster.config.entries import Entry, LoadingEntry, Pipeline
from filedge_dagster.config.observed import Corpus, Moose, Precept
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.settings import SettingsModel, anchor_sqlite_url, suggest

SECTIONS = ("pipelines", "rivet", "precept", "moose", "corpora")


class Link(SettingsModel):
    """An edge between two assets, each given by its key with `/` between the parts."""

    upstream: str = Field(alias="from")
    downstream: str = Field(alias="to")


class AlertRoute(SettingsModel):
    """Who is told."""

    to: tuple[str, ...] = Field(min_length=1, repr=False, description="Apprise URLs.")
    sources: tuple[str, ...] = Field(
        default=(), description="Globs over `source_type/source_name`, or over entry names. None: all."
    )


class Project(SettingsModel):
    """The content of `filedge.yaml`."""

    audit_db_url: str = Field(default="sqlite:///var/audit.db", repr=False, description="SQLite or Postgres.")
    connector: Connector = Field(
        default_factory=lambda: Connector(type="duckdb", path="var/warehouse.duckdb")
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

    _audit_db_url = field_validator("audit_db_url")(check_audit_url)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        seen: dict[str, str] = {}
        for section in SECTIONS:
            for name in getattr(self, section):
                if not name or name == "source":
                    raise ValueError(f"{section}: an entry cannot be named {name!r}")
                if (plain := identifier(name)) in seen:
                    raise ValueError(f"{section}.{name}: too like the name of {seen[plain]}")
                seen[plain] = f"{section}.{name}"
        return self

    @property
    def entries(self) -> dict[str, Entry]:
        return {name: entry for section in SECTIONS for name, entry in getattr(self, section).items()}

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise ConfigError("unknown_entry", f"no entry is named {name!r}. {suggest(name, self.entries)}")
        return self.entries[name]

    def anchored(self, base: Path) -> Self:
        """This project with relative paths taken from `base`, and each entry given the shared defaults."""
        update: dict[str, Any] = {
            section: {name: self._completed(e).anchored(base) for name, e in getattr(self, section).items()}
            for section in SECTIONS
        }
        update["audit_db_url"] = anchor_sqlite_url(self.audit_db_url, base)
        project = self.model_copy(update={**update, "connector": self.connector.anchored(base)})
        project._check_tables()
        return project

    def _completed(self, entry: Entry) -> Entry:
        limits = self.limits.model_copy(update=entry.limits.model_dump(exclude_unset=True))
        update: dict[str, Any] = {"limits": limits}
        if isinstance(entry, LoadingEntry) and not entry.connector:
            update["connector"] = self.connector
        return entry.model_copy(update=update)

    def _check_tables(self) -> None:
        """Refuses two entries that write one table, since they would overwrite each other's markers."""
        namesakes: dict[str, list[tuple[str, Connector, str]]] = {}
        for name, entry in self.entries.items():
            if isinstance(entry, LoadingEntry) and entry.dest_table and entry.connector:
                # Only tables with a like name are compared, since reading a Postgres URL imports the driver.
                earlier = namesakes.setdefault(entry.dest_table.lower().rpartition(".")[2], [])
                for owner, connector, table in earlier:
                    if connector.table_address(table) == entry.connector.table_address(entry.dest_table):
                        cause = f"{owner} and {name} both write the table {entry.dest_table!r}"
                        remedy = "Give each its own, and join them in a view"
                        raise ConfigError("invalid_config", f"{cause}. {remedy}")
                earlier.append((name, entry.connector, entry.dest_table))


def identifier(name: str) -> str:
    """Returns a name in the form that Dagster allows for jobs, sensors, groups and resources."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if plain[:1].isalpha() else f"entry_{plain}"
