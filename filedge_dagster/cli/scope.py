"""Finds the audit database and the entries that a command is about."""

import functools
import logging
import os
from collections import Counter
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
    """The project that a command works on, given by a project file or by Filedge's options."""

    project_file: str | None = None
    audit_db_url: str | None = None
    config: str | None = None
    folder: str | None = None

    @property
    def _given_url(self) -> str | None:
        """The audit URL from the option or, without a project file, from Filedge's environment variable."""
        applies = self.config or not has_project(self.project_file)
        return self.audit_db_url or (os.environ.get("FILEDGE_AUDIT_DB_URL") if applies else None)

    @functools.cached_property
    def project(self) -> "Project":
        """The project. With --config, it holds that one pipeline, named after its table."""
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
    """Adds the options of `audit_scope`, and --config, --dir and the logging options."""

    @functools.wraps(function)
    def logged(log_level: str, log_format: str, **options: Any) -> None:
        from filedge_dagster.cli.logs import start_logging

        start_logging(getattr(logging, log_level.upper()), log_format)
        function(**options)

    levels = click.Choice(["debug", "info", "warn", "warning", "error", "critical"], case_sensitive=False)
    command = audit_scope(logged)
    command = click.option("--log-level", type=levels, default="info")(command)
    command = click.option("--log-format", type=click.Choice(["text", "json"]), default="text")(command)
    dir_option = click.option("--dir", "folder", metavar="DIR", help="The landing folder, with --config.")
    return config_option(dir_option(command))


def not_one_delivery(identifier: str, matches: Sequence["Match"]) -> FiledgeError:
    """Returns the error for a name or hash that matches no delivery, or several."""
    if not matches:
        return FiledgeError("not_found", f"the audit has no delivery with the name or hash {identifier!r}")
    several = len({match.delivery_id for match in matches}) > 1
    hashes = Counter(content_hash for content_hash, _ in {(m.content_hash, m.delivery_id) for m in matches})
    # Equal bytes may be several deliveries, which only their ids tell apart.
    listed = "".join(
        f"\n  {m.delivery_id if hashes[m.content_hash] > 1 else m.content_hash}  ({m.entry})  {m.path}"
        for m in matches[:50]
    )
    advice = "Give one of these hashes" if several else "Choose an entry with --name"
    return ConfigError("ambiguous", f"{identifier!r} matches {len(matches)} deliveries. {advice}:{listed}")
