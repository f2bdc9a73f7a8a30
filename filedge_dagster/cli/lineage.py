"""The `lineage` command."""

from datetime import datetime
from typing import Any

import click

from filedge_dagster.audit import queries
from filedge_dagster.cli.common import json_option, print_json, print_table, say
from filedge_dagster.cli.scope import CommandScope, audit_scope, not_one_delivery

_FIELDS = (
    *("pipeline", "path", "column_values", "content_hash", "state", "disposition", "dest_table", "row_count"),
    *("quarantined_row_count", "quarantine_path", "attempt_count", "error_message", "dialect", "pruned_at"),
)


@click.command()
@click.argument("identifier", metavar="HASH_OR_NAME")
@audit_scope
@json_option
@click.option("--name", help="The entry, if several have this delivery.")
@click.option("--dest-table", help="The table, if several have this delivery.")
def command(
    identifier: str, scope: CommandScope, as_json: bool, name: str | None, dest_table: str | None
) -> None:
    """Show where a delivery came from, and all that happened to it."""
    with scope.audit() as audit, audit.connect() as connection:
        matches = queries.find(connection, identifier, [name] if name else [])
        matches = matches or queries.find_archives(connection, identifier)
        records = [queries.lineage(connection, match, identifier) for match in matches[:1000]]
    records = [record for record in records if record["dest_table"] == dest_table] or records
    if len({record["delivery_id"] for record in records}) != 1:
        error = not_one_delivery(identifier, matches)
        if as_json:
            listed = [
                {
                    "pipeline": m.entry,
                    "content_hash": m.content_hash,
                    "delivery_id": m.delivery_id,
                    "path": m.path,
                }
                for m in matches
            ]
            print_json({"error": str(error), "matches": listed})
        raise error
    records.sort(key=lambda record: not queries.is_among(record["pipeline"], scope.names or ()))
    # One delivery may be in several entries. The project's own is shown, and the others are named.
    record = records[0] | {"also_in": [other["pipeline"] for other in records[1:]]}
    record["dest_table"] = dest_table or record["dest_table"]
    if as_json:
        print_json(record, indent=2)
    else:
        _show(record)


def _show(record: dict[str, Any]) -> None:
    facts = {key: record[key] for key in (*_FIELDS, "also_in")} | (record["source_manifest"] or {})
    for key, value in facts.items():
        if value or (value == 0 and key == "row_count"):
            say(f"{key:22} {_plain(value)}")
    say()
    events = [(s["seen_at"], "seen", s["path"], _verdict(s)) for s in record["sightings"]]
    events += [(e["at"], e["event"], e["path"], _with_actor(e["detail"], e)) for e in record["history"]]
    events += [
        (f["acknowledged_at"], "acknowledged", f["path"], _with_actor(f"{f['code']}: {f['reason']}", f))
        for f in record["acknowledged_findings"]
    ]
    events.sort(key=lambda event: event[0])
    print_table(["time (UTC)", "event", "path", "detail"], [(_time(at), *rest) for at, *rest in events])


def _with_actor(detail: str | None, event: dict[str, Any]) -> str:
    return f"{detail or ''} (by {event['actor']})".lstrip() if event["actor"] else detail or ""


def _plain(value: Any) -> str:
    if isinstance(value, dict):  # Keys that start with `_` are OpenLineage's own.
        return ", ".join(f"{key}={item}" for key, item in value.items() if not key.startswith("_"))
    return ", ".join(value) if isinstance(value, list) else str(value)


def _verdict(sighting: dict[str, Any]) -> str:
    # A missing sidecar is usually allowed, so its code would read as the cause of a failure.
    codes = ["no sidecar" if f["code"] == "manifest_missing" else f["code"] for f in sighting["findings"]]
    compared = [claim for claim in sighting["claims"] if claim["holds"] is not None]
    facts = [f"{c['claim']} in {c['source']} {'holds' if c['holds'] else 'is false'}" for c in compared[:6]]
    if members := sighting["members"]:
        facts.append(f"{len(members):,} members" if members[1:] else f"member {members[0]['name']}")
    if not sighting["present"]:
        facts.append(f"archived as {moved}" if (moved := sighting["archive_path"]) else "no longer there")
    return ", ".join([sighting["outcome"] or "waiting", *codes, *facts])


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"
