"""Options and helpers for the commands that read one data file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import click

from filedge_dagster.cli.common import Command
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.formats import Format
from filedge_dagster.config.load import validate
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.readers import SourceFile

encoding_option = click.option("--encoding", help="A Python codec name, for files that are not UTF-8.")
sheet_option = click.option("--sheet", help="A workbook's sheet: a name, or an index from 0.")
header_option = click.option("--header-row", type=click.IntRange(0), help="The header's line, or 0 for none.")
footer_option = click.option("--skip-footer", type=click.IntRange(0), help="Lines to skip at the end.")
records_option = click.option("--records", help="JSON: the path of the array. XML: the element's name.")


def wrapping_options(function: Command) -> Command:
    """Adds --members, --pgp-key and --pgp-passphrase for `with_flags`."""
    members = click.option("--members", help="A glob over an archive's member names.")
    key = click.option("--pgp-key", help="Your secret key, as env:NAME or secrets:/path.")
    passphrase = click.option("--pgp-passphrase", help="Its passphrase, as env:NAME or secrets:/path.")
    return members(key(passphrase(function)))


def file_options(function: Command) -> Command:
    """Adds FILE, and the options for `with_flags` that say how it is wrapped and written."""
    format_option = click.option("--format", type=click.Choice(get_args(Format)), help="The file's format.")
    function = sheet_option(records_option(wrapping_options(function)))
    return click.argument("file")(format_option(encoding_option(function)))


def with_flags(base: ReadSettings, sheet: str | None, **flags: Any) -> ReadSettings:
    """Returns reading settings with the given options on top. Errors will quote the user's own values."""
    keys: dict[str, Any] = {name: getattr(base, name) for name in ReadSettings.model_fields}
    if pgp := {name: value for name in ("key", "passphrase") if (value := flags.pop(f"pgp_{name}", None))}:
        keys["pgp"] = (base.pgp.model_dump() if base.pgp else {}) | pgp
    keys |= {name: value for name, value in flags.items() if value not in (None, "")} | {"show_values": True}
    if keys["format"] != base.format:
        keys["excel"] = keys["reader"] = None
        keys["records"] = keys["records"] if keys["format"] in ("json", "xml") else flags.get("records")
    if sheet is not None:
        keys["format"] = keys["format"] or "excel"
        keys["excel"] = {"sheet": int(sheet) if sheet.isdecimal() else sheet}
    return validate(ReadSettings, keys, "the options").with_base(base.base)


def pipeline_is_named() -> bool:
    return any(click.get_current_context().params[option] for option in ("config", "project", "name"))


def optional_pipeline(find_pipeline: Callable[[], Pipeline]) -> Pipeline | None:
    """Returns the pipeline that the options name, or else the project's only one, or else None."""
    try:
        return find_pipeline()
    except ConfigError:
        if pipeline_is_named():
            raise
        return None


def path_below(file: str, pipeline: Pipeline | None) -> str | None:
    """Returns a file's path below the pipeline's folder, or None if it lies elsewhere."""
    if not pipeline or "dir" in pipeline.unset_variables:
        return None
    path, folder = os.path.realpath(file), os.path.join(pipeline.dir, "")
    return path.removeprefix(folder) if path.startswith(folder) else None


@contextmanager
def opened(file: str, pipeline: Pipeline | None = None) -> Iterator[SourceFile]:
    """Opens a file as it landed. In the pipeline's folder, it has the name that a run would give it."""
    name = path_below(file, pipeline) or file
    try:
        with open(file, "rb") as stream:
            yield SourceFile(name, "", stream if stream.seekable() else stream.read())
    except OSError as error:
        raise BadInput("file_unreadable", f"{file}: {error.strerror or error}") from error
