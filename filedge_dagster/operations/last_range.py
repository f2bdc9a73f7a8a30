"""Tells a fetcher where to go on."""

from collections.abc import Mapping
from typing import Any

from filedge_dagster.audit import queries
from filedge_dagster.audit.periods import period_store
from filedge_dagster.audit.records import Sighting
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.ranges import range_key, sighting_of
from filedge_dagster.completeness.resume import last_in_chain
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.pipeline.runner import Runner


def last_range(runner: Runner, source_name: str, part: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns the last committed range before the source's first gap, of those with the values in `part`."""
    context = runner.context
    with context.locked():
        if context.dest_table:
            with runner.open_table():
                pass  # Opening it brings the audit up to date with the table's markers.
        with context.reading() as session:
            files = [s for s in _committed(session) if _matches(s, source_name, part)]
            ends = last_in_chain(files, queries.acknowledged_keys(session.connection, context.name))
            candidates = list(ends.values()) or [
                s for s in _unchained(session, context.dest_table) if _matches(s, source_name, part)
            ]
    if len(ends) > 1:
        listed = ", ".join(map(str, list(ends)[:10]))
        remedy = "Choose one by a key of its ranges, such as partition=0"
        raise ConfigError("ambiguous", f"{source_name} has several chains of ranges: {listed}. {remedy}")
    last = max(candidates, key=lambda s: (s.provenance.event_time or s.seen_at, s.seen_at), default=None)
    span = last.provenance.source_range if last else None
    return span and {key: value for key, value in span.items() if not key.startswith("_")}


def _committed(session: AuditSession) -> list[Sighting]:
    """Returns the files whose ranges count, with those whose runs died just after committing them."""
    counted = session.ranges.all()
    unrecorded = {s.delivery_id for s in session.sightings.open()} - {s.delivery_id for s in counted}
    return counted + [sighting_of(m) for m in session.markers.get(unrecorded).values() if m.is_live]


def _unchained(session: AuditSession, table: str | None) -> list[Sighting]:
    """Returns the committed files that claim neither offsets nor cursors, and so form no chain."""
    files = (
        map(sighting_of, session.markers.live().values()) if table else period_store(session).ever_verified()
    )
    return [file for file in files if not file.problem and range_key(file) is None]


def _matches(sighting: Sighting, source_name: str, part: Mapping[str, Any]) -> bool:
    claims = sighting.provenance
    if not claims.source_range or source_name not in (claims.source_name, claims.source):
        return False
    return all(str(claims.source_range.get(key)) == str(value) for key, value in part.items())
