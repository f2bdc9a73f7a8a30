"""Finds the audit database and the entries that a command is about."""

import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from filedge_dagster.cli.common import Command, config_option, find_project, has_project, project_option, say
from filedge_dagster.core.errors import ConfigError, FiledgeError

if TYPE_CHECKING:
    from filedge_dagster.audit.database import Audit
    from filedge_dagster.audit.queries import Match
    from filedge_dagster.config.project import Project

audit_option = click.option(
    "--audit-db-url", metavar="URL", help="sqlite:///FILE or postgresql://…. Default: $FILEDGE_AUDIT_DB_URL."
)


@dataclass
class CommandScope:
    """A project file, or Filedge's flags."""

    project_file: str | None = None
    audit_db_url: str | None = None
    config: str | None = None
    folder: str | None = None

    @property
    def _given_url(self) -> str | None:
        """Filedge's variable applies unless a project file is asked for, or found."""
        applies = self.config or not has_project(self.project_file)
        return self.audit_db_url or (os.environ.get("FILEDGE_AUDIT_DB_URL") if applies else None)

    @functools.cached_property
    def project(self) -> "Project":
        """With --config, a project of that one pipeline, named after its table."""
        from filedge_dagster.config.load import load_pipeline, validate
        from filedge_dagster.config.project import Project

        if not self.config:
            if self.folder:
                raise ConfigError("invalid_call", "--dir goes with --config")
            project = find_project(self.project_file)
            return project.model_copy(update={"audit_db_url": self.audit_db_url or project.audit_db_url})
        if self.project_file:
            raise ConfigError("invalid_call", "give --config or --project, not both")
        pipeline = load_pipeline(self.config, self.folder)
        for key in ("dest_table", "connector"):
            if not getattr(pipeline, key):
                raise ConfigError("invalid_config", f"{self.config}: {key}: needed")
        if not (url := self._given_url):
            raise ConfigError("invalid_call", "--config needs --audit-db-url, or FILEDGE_AUDIT_DB_URL")
        project = validate(Project, {"audit_db_url": url}, "--audit-db-url")
        return project.model_copy(update={"pipelines": {pipeline.dest_table: pipeline}})

    @property
    def names(self) -> list[str] | None:
        """The project's entries. None if the audit is named directly, so that all of it is meant."""
        return None if self._given_url else list(self.project.entries)

    def audit(self, *, create: bool = False) -> "Audit":
        from filedge_dagster.audit.database import Audit

        audit = Audit(self._given_url or self.project.audit_db_url, create=create)
        if audit.absent:
            say(f"There is no audit database at {audit.name} yet.", err=True)
        return audit


def audit_scope(function: Command) -> Command:
    """Adds --project and --audit-db-url, and passes `scope`."""

    @project_option
    @audit_option
    @functools.wraps(function)
    def command(project: str | None, audit_db_url: str | None, **options: Any) -> None:
        config, folder = options.pop("config", None), options.pop("folder", None)
        function(scope=CommandScope(project, audit_db_url, config, folder), **options)

    return command


def run_scope(function: Command) -> Command:
    """As `audit_scope`, with --config, --dir and the log's options too."""

    @functools.wraps(function)
    def logged(log_level: str, log_format: str, **options: Any) -> None:
        from filedge_dagster.cli.logs import start_logging

        start_logging(getattr(logging, log_level.upper()), log_format)
        function(**options)

    levels = click.Choice(["debug", "info", "warn", "warning", "error", "critical"], case_sensitive=False)
    command = audit_scope(logged)
    command = click.option("--log-level", type=levels, default="info")(command)
    command = click.option("--log-format", type=click.Choice(["text", "json"]), default="text")(command)
    command = click.option("--dir", "folder", metavar="DIR", help="The landing folder, with --config.")(
        command
    )
    return config_option(command)


def find_one(audit: "Audit", identifier: str, entries: Sequence[str] = ()) -> "Match":
    """The one delivery that is meant. Raises `Ambiguous`, or the error `not_found`."""
    from filedge_dagster.audit import queries

    with audit.connect() as connection:
        matches = queries.find(connection, identifier, entries)
    if not matches:
        raise FiledgeError("not_found", f"the audit has no delivery with the name or hash {identifier!r}")
    if len(matches) > 1:
        raise Ambiguous(identifier, matches)
    return matches[0]


class Ambiguous(ConfigError):
    def __init__(self, identifier: str, matches: "list[Match]") -> None:
        self.matches = matches
        several = len({match.delivery_id for match in matches}) > 1
        listed = "".join(f"\n  {match.content_hash}  ({match.entry})" for match in matches)
        advice = "Give one of these hashes" if several else "Choose an entry with --name"
        super().__init__("ambiguous", f"{identifier!r} matches {len(matches)} deliveries. {advice}:{listed}")
