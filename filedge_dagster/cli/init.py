"""The `init` command."""

from pathlib import Path
from typing import Any

import click

from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.file_options import (
    encoding_option,
    footer_option,
    header_option,
    records_option,
    sheet_option,
    with_flags,
    wrapping_options,
)
from filedge_dagster.config.load import project_from
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.operations.init_project import propose
from filedge_dagster.readers.inference.proposal import all_comments, as_yaml

DEFINITIONS = """from pathlib import Path

from filedge_dagster import load_definitions

defs = load_definitions(Path(__file__).with_name("filedge.yaml"))
"""
HEADER = "# The audit goes to var/audit.db, and tables to var/warehouse.duckdb.\n"


@click.command()
@click.argument("dir")
@click.option("--name", help="The entry's name. Default: the folder's.")
@encoding_option
@header_option
@footer_option
@sheet_option
@records_option
@wrapping_options
@click.option("--keys", metavar="A,B", help="The columns that identify a row of a Rivet export.")
@click.option("--force", is_flag=True, help="Overwrite filedge.yaml and definitions.py.")
@json_option
def command(dir: str, name: str | None, keys: str | None, force: bool, as_json: bool, **flags: Any) -> None:
    """Look at a folder of files or manifests, and write a filedge.yaml and a definitions.py for it."""
    project_file, definitions = Path("filedge.yaml"), Path("definitions.py")
    if taken := [path for path in (project_file, definitions) if path.exists() and not force]:
        raise ConfigError("invalid_call", f"{taken[0]} exists. Move it, or give --force")
    given = with_flags(ReadSettings(), **flags)
    row_keys = None if keys is None else [key.strip() for key in keys.split(",") if key.strip()]
    settings, notes = propose(dir, name, given, row_keys)
    project_from(settings, Path.cwd(), "the proposed filedge.yaml")
    text, comments = as_yaml(settings), all_comments(settings)
    project_file.write_text(HEADER + text.replace("${", "$${"), encoding="utf-8")
    definitions.write_text(DEFINITIONS, encoding="utf-8")
    if as_json:
        written = [str(project_file), str(definitions)]
        print_json({"written": written, "project": settings, "notes": notes, "comments": comments})
        return
    for note in notes:
        say(note)
    if comments:
        say("The comments in filedge.yaml say what to check.")
    say("Wrote filedge.yaml and definitions.py. Review filedge.yaml, then run one of:")
    say("  filedge-dagster run")
    say("  dagster dev -f definitions.py")
