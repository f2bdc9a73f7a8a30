"""The `verify` command."""

import json
import os

import click

from filedge_dagster.cli.common import (
    find_project,
    has_project,
    json_option,
    print_findings,
    print_json,
    project_option,
    say,
)
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.config.observed import Corpus
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.operations.verify import verify
from filedge_dagster.storage.scan import matcher


@click.command()
@click.argument("path")
@json_option
@project_option
@click.option(
    "--documents-dir", metavar="DIR", help="Hash the documents of a corpus that lie in this folder."
)
def command(path: str, as_json: bool, project: str | None, documents_dir: str | None) -> None:
    """Check a data file, a manifest or a folder of any kind. Writes nothing."""
    settings = _project(project)
    entry = _entry_holding(settings, path) if settings else None
    limits = entry.limits if entry else settings.limits if settings else None
    try:
        result = verify(
            path,
            limits=limits,
            documents_dir=documents_dir,
            encoding=entry.encoding if isinstance(entry, Corpus) else None,
            storage_options=entry.storage_options if entry else None,
            pipeline=entry if isinstance(entry, Pipeline) else None,
        )
    except FiledgeError as error:
        if as_json:
            print_json({"kind": None, "ok": False, "summary": {}, "findings": [], "error": str(error)})
        raise
    if as_json:
        print_json(result.as_json())
    else:
        say(f"{result.kind}: {'sound' if result.ok else 'NOT sound'}")
        for key, value in result.summary.items():
            say(f"  {key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
        print_findings(result.findings)
    raise click.exceptions.Exit(0 if result.ok else 1)


def _project(named: str | None) -> Project | None:
    if not has_project(named):
        return None
    try:
        return find_project(named)
    except ConfigError as error:
        if named:
            raise
        say(f"Using the default limits, since the project file cannot be read: {error.detail}", err=True)
        return None


def _entry_holding(project: Project, path: str) -> Entry | None:
    """Returns the entry whose folder most closely contains the path, and of several the one that reads it."""

    def as_prefix(location: str) -> str:
        return (location if "://" in location else os.path.realpath(location)).rstrip("/") + "/"

    def closeness(entry: Entry) -> tuple[int, bool]:
        below = as_prefix(path).removeprefix(as_prefix(entry.dir)).rstrip("/")
        return len(entry.dir), isinstance(entry, Pipeline) and matcher(entry.file_pattern)(below)

    around = (entry for entry in project.entries.values() if as_prefix(path).startswith(as_prefix(entry.dir)))
    return max(around, key=closeness, default=None)
