"""`preview`: show a few rows of a file."""

from typing import Any

import click

from filedge_dagster.cli.common import FindPipeline, pipeline_options, print_table, say
from filedge_dagster.cli.file_options import (
    file_options,
    opened,
    optional_pipeline,
    path_below,
    pipeline_is_named,
    with_flags,
)
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.readers.dry_run import first_rows
from filedge_dagster.readers.inference.detect import format_of
from filedge_dagster.readers.unwrap import unwrapped


@click.command("preview")
@file_options
@pipeline_options
@click.option("--rows", type=click.IntRange(min=1), default=10, show_default=True, help="How many rows.")
@click.option("--start-row", type=click.IntRange(1), default=1, help="The first data row to show, from 1.")
def command(file: str, find_pipeline: FindPipeline, rows: int, start_row: int, **flags: Any) -> None:
    """Show rows of FILE as they are written.

    With a pipeline, it shows the declared columns and masks the protected ones. Of an archive, it shows
    the first member.
    """
    pipeline = _pipeline_for(file, find_pipeline)
    settings = with_flags(pipeline or ReadSettings(), **flags)
    try:
        with opened(file, pipeline) as landed:
            source = next(unwrapped(landed, settings))
            if source.member is not None:
                say(f"Member {source.member}. --members chooses another.", err=True)
            if not settings.has_format:
                settings = settings.model_copy(update={"format": format_of(source, settings)})
            names, values = first_rows(source, settings, start_row, rows)
    except BadInput as error:
        raise ConfigError(error.code, error.detail) from None
    if names:
        print_table(["#", *names], ([number, *row] for number, row in enumerate(values, start_row)))
    if not values:
        say("No rows.", err=True)


def _pipeline_for(file: str, find_pipeline: FindPipeline) -> Pipeline | None:
    """Returns the named pipeline, or else the project's only one if the file lies in its folder."""
    pipeline = optional_pipeline(find_pipeline)
    if pipeline is None or pipeline_is_named():
        return pipeline
    return pipeline if path_below(file, pipeline) else None
