"""`inspect`: suggest a pipeline's columns from a file."""

import zlib
from itertools import islice
from pathlib import Path
from typing import Any

import click

from filedge_dagster.cli.common import refuse_overwrite, say, say_lines
from filedge_dagster.cli.file_options import file_options, footer_option, header_option, opened, with_flags
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.inference.proposal import Proposal, as_yaml
from filedge_dagster.readers.inference.suggest import suggest_settings
from filedge_dagster.readers.unwrap import unwrapped

MEMBERS_READ = 50


@click.command("inspect")
@file_options
@header_option
@footer_option
@click.option("--sample-rows", type=click.IntRange(min=1), help="Judge by this many rows. Default: all.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the YAML here.")
@click.option("--force", is_flag=True, help="Overwrite an --output that inspect did not write.")
def command(file: str, sample_rows: int | None, output: Path | None, force: bool, **flags: Any) -> None:
    """Suggest the `format` and `columns` under which FILE loads unchanged."""
    if flags["format"] == "fixed_width":
        cause = "a fixed-width file does not show its columns. Declare start and width for each"
        raise BadInput("no_columns", f"{file}: {cause}")
    if output:
        refuse_overwrite(output, _is_ours, force)
    given = with_flags(ReadSettings(), **flags)
    with opened(file) as source:
        members = list(islice(unwrapped(source, given), MEMBERS_READ))
        keys = Proposal(given.model_dump(include={"members", "pgp"}, exclude_defaults=True))
        keys.take(suggest_settings(members, given=given, sample_rows=sample_rows))
    text = as_yaml(keys)
    if output:
        output.write_text(_stamp(text) + text, encoding="utf-8")
        say(f"Wrote {len(keys.get('columns', ()))} columns to {output}", err=True)
    else:
        say_lines(text.rstrip("\n"))


def _stamp(text: str) -> str:
    """The first line of an output. Its checksum shows whether someone has edited the rest since."""
    return f"# Suggested by filedge-dagster inspect ({zlib.crc32(text.encode()):08x}).\n"


def _is_ours(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        first = file.readline(len(_stamp("")))
        return first.startswith("# ") and first == _stamp(file.read())
