"""The `requeue` command."""

from collections import defaultdict

import click
import sqlalchemy as sa

from filedge_dagster.audit import queries
from filedge_dagster.audit.records import Delivery
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.cli.common import json_option, print_json, say
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.operations.repair import can_be_accepted, requeue


@click.command()
@click.argument("filename", required=False)
@audit_scope
@json_option
@click.option("--hash", "content_hash", help="The delivery, if its name is ambiguous.")
@click.option(
    "--all-terminal-failed", "everything", is_flag=True, help="Every failed file that is still there."
)
@click.option(
    "--accept", is_flag=True, help="Load one refused file as it is, despite the check that it failed."
)
@click.option("--reason", help="Needed with --accept. It goes into the delivery's history.")
@click.option("--name", help="The entry, if several have this delivery.")
@click.option("--dry-run", is_flag=True, help="List what would be requeued.")
@click.option("--yes", is_flag=True, help="Needed with --all-terminal-failed.")
@click.option("--retry-cap", type=int, hidden=True, expose_value=False)  # Filedge needs it; our audit knows.
def command(
    filename: str | None,
    scope: CommandScope,
    as_json: bool,
    content_hash: str | None,
    everything: bool,
    accept: bool,
    reason: str | None,
    name: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Have the next run try a failed file again."""
    identifier = content_hash or filename
    if bool(identifier) == everything:
        raise ConfigError("invalid_call", "give a name, --hash, or --all-terminal-failed")
    if accept != bool(reason and reason.strip()) or (accept and everything):
        raise ConfigError("invalid_call", "--accept takes one file, and goes with --reason")
    with scope.audit() as audit:
        with audit.connect() as connection:
            matches = queries.find(connection, identifier) if identifier else None
            failed = [
                pair
                for pair in queries.requeueable(connection, matches)
                if name is None or queries.is_among(pair[0], [name])
            ]
            if identifier:
                failed = _only_one(connection, failed, identifier, accept=accept)
        if everything and failed and not (yes or dry_run):
            raise FiledgeError(
                "not_confirmed", f"this would requeue {len(failed)} files. Add --yes, or --dry-run"
            )
        by_entry = defaultdict(list)
        for entry, delivery in () if dry_run else failed:
            by_entry[entry].append(delivery.delivery_id)
        for entry, chosen in by_entry.items():
            requeue(audit, entry, chosen, reason)
    if as_json:
        listed = [{"pipeline": entry, "content_hash": d.content_hash, "path": d.path} for entry, d in failed]
        print_json({"dry_run": dry_run, "requeued": listed})
        return
    verb = "accept" if accept else "requeue"
    done = f"Would {verb}" if dry_run else "Accepted" if accept else "Requeued"
    for entry, delivery in failed:
        say(f"{done} {delivery.path} ({entry})")
    if not failed:
        say("No file has failed.")


def _only_one(
    connection: sa.Connection, failed: list[tuple[str, Delivery]], identifier: str, *, accept: bool
) -> list[tuple[str, Delivery]]:
    """Narrows the matches down to one delivery, preferring those that are still in the landing folder."""
    present = [
        (entry, d) for entry, d in failed if AuditSession(connection, entry).sightings.of([d.delivery_id])
    ]
    if not (failed := present or failed):
        raise FiledgeError("not_found", f"no failed delivery has the name or hash {identifier!r}")
    if len(hashes := {delivery.content_hash for _, delivery in failed}) > 1:
        raise FiledgeError("ambiguous", f"give --hash, one of: {', '.join(sorted(hashes))}")
    if accept and len(failed) > 1:
        raise FiledgeError("ambiguous", f"give --name, one of: {', '.join(entry for entry, _ in failed)}")
    if accept and not can_be_accepted(delivery := failed[0][1]):
        cause = "--accept cannot override this error. Fix the file or the config"
        raise FiledgeError("refused", f"cannot accept {delivery.path} ({delivery.error_code}): {cause}")
    return failed
