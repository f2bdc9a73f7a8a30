"""`requeue`"""

from collections import defaultdict

import click

from filedge_dagster.audit import queries
from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.scope import Scope, audit_scope
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.ingest.repair import requeue


@click.command()
@click.argument("filename", required=False)
@audit_scope
@json_option
@click.option("--hash", "content_hash", help="The delivery, if its name is ambiguous.")
@click.option(
    "--all-terminal-failed", "everything", is_flag=True, help="Every failed file that is still there."
)
@click.option("--dry-run", is_flag=True, help="List what would be requeued.")
@click.option("--yes", is_flag=True, help="Needed with --all-terminal-failed.")
@click.option("--retry-cap", type=int, hidden=True, expose_value=False)  # Filedge needs it; our audit knows.
def command(
    filename: str | None,
    scope: Scope,
    as_json: bool,
    content_hash: str | None,
    everything: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Have the next run try a failed file again."""
    identifier = content_hash or filename
    if bool(identifier) == everything:
        raise ConfigError("invalid_call", "give a name, --hash, or --all-terminal-failed")
    with scope.audit() as audit:
        with audit.connect() as connection:
            failed = queries.requeueable(
                connection, queries.find(connection, identifier) if identifier else None
            )
        if identifier and not failed:
            raise FiledgeError("not_found", f"no failed delivery has the name or hash {identifier!r}")
        if identifier and len(hashes := {failure["content_hash"] for failure in failed}) > 1:
            raise FiledgeError("ambiguous", f"give --hash, one of: {', '.join(sorted(hashes))}")
        if everything and failed and not (yes or dry_run):
            raise FiledgeError(
                "not_confirmed", f"this would requeue {len(failed)} files. Add --yes, or --dry-run"
            )
        by_entry = defaultdict(list)
        for failure in () if dry_run else failed:
            by_entry[failure["pipeline"]].append(failure["content_hash"])
        for entry, chosen in by_entry.items():
            requeue(audit, entry, chosen)
    if as_json:
        print_json({"dry_run": dry_run, "requeued": failed})
        return
    for failure in failed:
        say(f"{'Would requeue' if dry_run else 'Requeued'} {failure['path']} ({failure['pipeline']})")
    if not failed:
        say("No file has failed.")
