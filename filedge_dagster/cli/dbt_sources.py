"""The `dbt-sources` command."""

import click
import yaml

from filedge_dagster.cli.common import find_project, project_option


@click.command("dbt-sources")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@project_option
def command(names: tuple[str, ...], project: str | None) -> None:
    """Print a dbt sources.yml for the tables of all entries, or of the named ones.

    Each table carries its asset key, so Dagster draws dbt's models below it.
    """
    from filedge_dagster.lineage.dbt import dbt_sources

    document = dbt_sources(find_project(project), names)
    click.echo(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110), nl=False)
