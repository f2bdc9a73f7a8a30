"""The `filedge-dagster` command. Each subcommand is imported only when it is called."""

import gc
import importlib
import os
import sys
from typing import Any

import click

from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.redact import redact

COMMANDS = (
    "init",
    "run",
    "status",
    "lineage",
    "verify",
    "requeue",
    "acknowledge",
    "reconcile",
    "retract",
    "reload",
    "export-audit",
    "validate",
    "inspect",
    "preview",
    "redrop-quarantine",
    "healthcheck",
    "schema",
    "completion",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:  # Users never see a traceback, unless they ask for one.
            if os.environ.get("FILEDGE_DEBUG"):
                raise
            from filedge_dagster.cli.common import JSON_DUE, print_json, say

            if ctx.meta.get(JSON_DUE):
                print_json({"error": _describe(error)})
            say(f"Error: {_describe(error)}", err=True)
            ctx.exit(2 if isinstance(error, ConfigError) else 1)


def _describe(error: Exception) -> str:
    if isinstance(error, FiledgeError | OSError):
        return redact(str(error))
    return redact(f"internal_error: {type(error).__name__}: {error}. FILEDGE_DEBUG=1 shows where")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="filedge-dagster")
def cli() -> None:
    """Check landed files against their manifests, and load each exactly once."""


def main() -> None:
    # Imports and batches of records make many objects and few cycles, so the default pace only costs time.
    gc.set_threshold(200_000, 20, 20)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding them reads every package's metadata.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="filedge-dagster")
    finally:
        gc.freeze()
