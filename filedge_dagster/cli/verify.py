"""`verify`"""

import json
import os

import click

from filedge_dagster.cli.common import (
    find_project,
    json_option,
    print_findings,
    print_json,
    project_option,
    say,
)
from filedge_dagster.errors import ConfigError
from filedge_dagster.ingest.verification import verify


@click.command()
@click.argument("path")
@json_option
@project_option
@click.option(
    "--documents-dir", metavar="DIR", help="Hash the documents of a corpus that lie in this folder."
)
def command(path: str, as_json: bool, project: str | None, documents_dir: str | None) -> None:
    """Check a data file, a manifest or a folder of any kind. Writes nothing."""
    try:
        limits = find_project(project).limits if project or _has_project() else None
    except ConfigError as error:
        if project:
            raise
        say(f"Using the default limits, since the project file cannot be read: {error.detail}", err=True)
        limits = None
    try:
        result = verify(path, limits=limits, documents_dir=documents_dir)
    except ConfigError as error:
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


def _has_project() -> bool:
    return bool(os.environ.get("FILEDGE_PROJECT")) or os.path.exists("filedge.yaml")
