"""What the commands that look at one data file share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import click

from filedge_dagster.cli.common import Command
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.load import validate
from filedge_dagster.config.reading import Format, ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.readers import SourceFile


def file_options(function: Command) -> Command:
    """Adds FILE, --format, --encoding and --sheet, passed as `file`, `kind`, `encoding` and `sheet`."""
    for decorate in (
        click.option("--sheet", help="A workbook's sheet: a name, or an index from 0."),
        click.option("--encoding", help="A Python codec name. Default: UTF-8, or a byte order mark."),
        click.option("--format", "kind", type=click.Choice(get_args(Format)), help="The file's format."),
        click.argument("file"),
    ):
        function = decorate(function)
    return function


def with_flags(base: ReadSettings, kind: str | None, encoding: str | None, sheet: str | None) -> ReadSettings:
    """A pipeline's reading settings, with the flags on top. Errors show values, since their owner asks."""
    keys: dict[str, Any] = {name: getattr(base, name) for name in ReadSettings.model_fields}
    keys["show_values"] = True
    if kind and kind != base.format:
        keys |= {"format": kind, "excel": None}
    if encoding:
        keys["encoding"] = encoding
    if sheet is not None:
        keys |= {
            "format": keys["format"] or "excel",
            "excel": {"sheet": int(sheet) if sheet.isdecimal() else sheet},
        }
    return validate(ReadSettings, keys, "the options")


def pipeline_is_named() -> bool:
    return any(click.get_current_context().params[option] for option in ("config", "project", "name"))


def optional_pipeline(find_pipeline: Callable[[], Pipeline]) -> Pipeline | None:
    """The one that the options name, or else the project's only one, if there is such."""
    try:
        return find_pipeline()
    except ConfigError:
        if pipeline_is_named():
            raise
        return None


@contextmanager
def opened(file: str) -> Iterator[SourceFile]:
    try:
        with open(file, "rb") as stream:
            yield SourceFile(file, "", stream if stream.seekable() else stream.read())
    except OSError as error:
        raise BadInput("file_unreadable", f"{file}: {error.strerror or error}") from error
