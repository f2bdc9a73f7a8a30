"""The `prune` command."""

from datetime import UTC, datetime

import click
from pydantic import TypeAdapter, ValidationError

from filedge_dagster.audit.records import now
from filedge_dagster.audit.retention import prune
from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.config.durations import Duration, parse_duration

_LABELS = {
    "history": "lines of history",
    "sightings": "sightings",
    "payloads": "manifest payloads",
    "messages": "error messages",
    "findings": "cleared findings",
    "alerts": "sent alerts",
}


def _cutoff(context: click.Context, option: click.Parameter, text: str) -> datetime:
    try:
        age = parse_duration(TypeAdapter(Duration).validate_python(text))
    except ValidationError:
        raise click.BadParameter("give a number with one of s, m, h, d and w, such as 400d") from None
    moment = now()
    return moment - min(age, moment - datetime.fromtimestamp(0, UTC))


@click.command()
@audit_scope
@json_option
@click.option("--older-than", "before", required=True, metavar="AGE", callback=_cutoff, help="Such as 400d.")
@click.option("--yes", is_flag=True, help="Remove it. Without this, only say what would be removed.")
def command(scope: CommandScope, as_json: bool, before: datetime, yes: bool) -> None:
    """Remove old history, manifests and messages of files that have left the folder."""
    with scope.audit() as audit:
        counts = prune(audit, before, scope.names, dry_run=not yes)
    if as_json:
        print_json({"dry_run": not yes, "before": before, "removed": counts})
        return
    say(f"{'Removed' if yes else 'Would remove'}, from before {before:%Y-%m-%d %H:%M:%S} UTC:")
    for kind, label in _LABELS.items():
        say(f"{counts[kind]:>10,} {label}")
    if not yes:
        say("Nothing was changed. Add --yes to go ahead.")
