"""Output and options that commands share."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.printable import printable

if TYPE_CHECKING:
    from filedge_dagster.config.entries import Pipeline
    from filedge_dagster.config.project import Project

Command = Callable[..., None]
FindPipeline = Callable[[], "Pipeline"]

JSON_DUE = "filedge_dagster.json_due"
"""In the context's `meta`, from when --json is read until the document is printed."""


def _expect_json(context: click.Context, option: click.Parameter, given: bool) -> bool:
    context.meta[JSON_DUE] = given
    return given


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_expect_json, help="Print one JSON document."
)
project_option = click.option(
    "--project", metavar="FILE", help="The project file. Default: $FILEDGE_PROJECT, else ./filedge.yaml."
)
config_option = click.option(
    "--config", metavar="FILE", help="A Filedge pipeline.yaml, in place of a project."
)


def say(text: str = "", *, err: bool = False) -> None:
    """Prints one line. Line breaks and terminal controls, which may come from a file, show as escapes."""
    click.echo(printable(text), err=err)


def say_lines(text: str, *, err: bool = False) -> None:
    """Prints text whose line breaks are our own."""
    for line in text.split("\n"):
        say(line, err=err)


def print_json(value: Any, indent: int | None = None) -> None:
    """Prints the command's one JSON document. It is ASCII, so any file name survives as escapes."""
    document = json.dumps(value, indent=indent, default=_as_json)
    click.get_current_context().meta[JSON_DUE] = False
    click.echo(document)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints aligned columns. They are never cut, so the output can be searched and piped."""
    lines = [[_cell(value) for value in row] for row in (headers, *rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        click.echo(click.style(text, bold=True) if number == 0 else text)


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        label = click.style(f"{finding.severity:7}", fg="red" if finding.severity == "error" else "yellow")
        click.echo(f"{label} {printable(str(finding))}")


def refuse_overwrite(path: Path, is_ours: Callable[[Path], bool], force: bool) -> None:
    """Raises `ConfigError` if `path` exists and this command did not write it, unless `force` is set.

    `is_ours` is called only for a regular file.
    """
    if not force and path.exists() and not (path.is_file() and is_ours(path)):
        cause = f"{path} exists, and this command did not write it"
        raise ConfigError("output_exists", f"{cause}. Choose another name, or give --force to overwrite it")


def has_project(path: str | None) -> bool:
    """Whether a project file is named, or lies in the working directory."""
    return bool(path or os.environ.get("FILEDGE_PROJECT")) or Path("filedge.yaml").exists()


def find_project(path: str | None) -> "Project":
    from filedge_dagster.config.load import load_project

    if not has_project(path):
        cause = "there is no ./filedge.yaml. Give --project, or write one with `filedge-dagster init DIR`"
        raise ConfigError("invalid_config", cause)
    return load_project(path or os.environ.get("FILEDGE_PROJECT") or "filedge.yaml")


def pipeline_options(function: Command) -> Command:
    """Adds --config, --project and --name, and passes `find_pipeline`."""

    @config_option
    @project_option
    @click.option("--name", help="The pipeline, if the project has several.")
    @functools.wraps(function)
    def command(config: str | None, project: str | None, name: str | None, **options: Any) -> None:
        function(find_pipeline=functools.partial(_find_pipeline, config, project, name), **options)

    return command


def _find_pipeline(config: str | None, project: str | None, name: str | None) -> "Pipeline":
    from filedge_dagster.config.load import load_pipeline

    if config:
        return load_pipeline(config)
    loaded = find_project(project)
    pipelines = loaded.pipelines
    if name is None and len(pipelines) == 1:
        (name,) = pipelines
    if name not in pipelines:
        raise ConfigError("unknown_entry", f"give --name, one of: {', '.join(pipelines) or '(no pipelines)'}")
    return cast("Pipeline", loaded.entry(name))


def _cell(value: Any) -> str:
    return "" if value is None else printable(str(value))


def _as_json(value: Any) -> Any:
    if isinstance(value, Finding):
        return value.as_json()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
