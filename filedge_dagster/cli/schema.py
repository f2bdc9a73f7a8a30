"""The `schema` command."""

import click

from filedge_dagster.cli.common import print_json
from filedge_dagster.config.schema import project_schema


@click.command()
def command() -> None:
    """Print the JSON Schema of filedge.yaml, for editors."""
    print_json(project_schema(), indent=2)
