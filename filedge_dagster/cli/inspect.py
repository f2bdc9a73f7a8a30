"""`inspect`: suggest a pipeline's columns from a file."""

from pathlib import Path

import click
import yaml

from filedge_dagster.cli.common import say
from filedge_dagster.cli.file_options import file_options, opened, with_flags
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers import suggest_settings


@click.command("inspect")
@file_options
@click.option("--sample-rows", type=click.IntRange(min=1), help="Judge by this many rows. Default: all.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the YAML here.")
def command(
    file: str,
    kind: str | None,
    encoding: str | None,
    sheet: str | None,
    sample_rows: int | None,
    output: Path | None,
) -> None:
    """Suggest the `format` and `columns` under which FILE loads unchanged."""
    if kind == "fixed_width":
        raise BadInput(
            "no_columns", f"{file}: fixed width does not show its columns. Declare start and width"
        )
    given = with_flags(ReadSettings(), kind, encoding, sheet)
    with opened(file) as source:
        keys = suggest_settings([source], given=given, sample_rows=sample_rows)
    text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
    if output:
        output.write_text(text, encoding="utf-8")
        say(f"Wrote {len(keys.get('columns', ()))} columns to {output}", err=True)
    else:
        say(text.rstrip("\n"))
