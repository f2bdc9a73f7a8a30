"""The `completion` command."""

import os

import click
from click.shell_completion import get_completion_class


@click.command()
@click.option("--shell", type=click.Choice(["bash", "zsh", "fish"]), help="Default: $SHELL.")
@click.pass_context
def command(context: click.Context, shell: str | None) -> None:
    """Print a script that gives a shell tab completion."""
    completion = get_completion_class(shell or os.path.basename(os.environ.get("SHELL", "")))
    if completion is None:
        raise click.UsageError("give --shell")
    click.echo(
        completion(context.find_root().command, {}, "filedge-dagster", "_FILEDGE_DAGSTER_COMPLETE").source()
    )
