"""The `filedge-dagster` command. Each subcommand is imported only when it is called."""

import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from filedge_dagster.cli.common import JSON_DUE
from filedge_dagster.cli.failures import reporting_failures
from filedge_dagster.cli.logs import guard_other_logs

_ARGUMENTS = "filedge_dagster.arguments"
COMMANDS = (
    "init",
    "run",
    "status",
    "lineage",
    "trace",
    "verify",
    "requeue",
    "acknowledge",
    "reconcile",
    "retract",
    "reload",
    "prune",
    "export-audit",
    "validate",
    "inspect",
    "preview",
    "redrop-quarantine",
    "healthcheck",
    "dbt-sources",
    "schema",
    "completion",
)


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A wrong flag stops the parser before it reaches --json.
        ctx.meta[JSON_DUE], ctx.meta[_ARGUMENTS] = "--json" in args, list(args)
        with reporting_failures(ctx, ctx.meta[_ARGUMENTS]):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_failures(ctx, ctx.meta[_ARGUMENTS]):
            return super().invoke(ctx)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="filedge-dagster")
def cli() -> None:
    """Check landed files against their manifests, and load each exactly once."""


def main() -> None:
    # Imports and batches of records make many objects and few cycles, so frequent collections only cost time.
    gc.set_threshold(1_000_000, 20, 20)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding them reads every package's metadata.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    guard_other_logs()
    try:
        cli(prog_name="filedge-dagster")
    finally:
        gc.freeze()
