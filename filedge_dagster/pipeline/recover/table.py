"""Opens an entry's table, and brings its markers and the audit into agreement."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filedge_dagster.audit.records import EventKind, HistoryEvent, Notice, State, Topic
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, Watermark
from filedge_dagster.completeness.ranges import sighting_of
from filedge_dagster.config.entries import LoadingEntry, Pipeline
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations import open_table
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.actions import Commit, changed_markers
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.recovery import RecoveryFacts, plan_recovery
from filedge_dagster.pipeline.row_keys import rows_by_delivery
from filedge_dagster.pipeline.table import CONFLICT_TRIES, TargetTable

log = logging.getLogger(__name__)


@contextmanager
def open_recovered_table(context: RunContext, *, by_key: bool) -> Iterator[TargetTable]:
    """The caller holds the entry's lock."""
    entry = context.entry
    if not (isinstance(entry, LoadingEntry) and entry.dest_table and entry.connector):
        raise ConfigError("invalid_config", f"{context.name} needs a dest_table and a connector")
    with open_table(entry.connector, entry.dest_table, shared=bool(context.share)) as table:
        target = TargetTable(context, table, by_key=by_key)
        recover(context, target)
        yield target


def recover(context: RunContext, target: TargetTable, *, thorough: bool = False) -> None:
    """Follows the markers since the watermark.

    If it cannot be found, or with `thorough`, compares them all.
    """
    for _ in range(CONFLICT_TRIES):
        with context.reading() as session:
            watermark = session.state.get(Watermark, context.worker or "")
            expects_rows = watermark.had_rows if target.by_key else session.markers.expects_rows()
        table = target.table
        newer = table.markers_after(watermark.sequence - 1) if watermark.table == table.qualified_name else {}
        try:
            # Markers are read before the table is looked for, since another share may be creating both.
            if thorough or watermark.delivery_id not in newer or table.columns() is None:
                _compare_all(context, target)
            elif max(marker.sequence for marker in newer.values()) > watermark.sequence or context.share:
                _follow(context, target, list(newer.values()))
            else:
                target.advance(list(newer.values()))
                if expects_rows and not table.has_rows():
                    _report_if_emptied(context, target)
                return None
        except MarkerConflict:
            continue
        return _report_if_emptied(context, target)
    raise Unavailable("destination_unavailable", f"{target.table.qualified_name}: its markers keep changing")


def recover_conflict(
    context: RunContext, target: TargetTable, commits: Sequence[Commit], facts: Facts
) -> None:
    """Learns what other runs have committed. Compares all markers if an expected one has vanished."""
    # Shares number their changes apart, so one may lie below the watermark.
    ids = [marker.delivery_id for marker in changed_markers(commits, facts.markers, facts.names)]
    stored = target.table.markers(ids)  # Read first, so that none of them is ahead of the watermark.
    recover(context, target)
    if any(
        id_ not in stored or stored[id_].sequence < facts.markers[id_].sequence
        for id_ in ids
        if id_ in facts.markers
    ):
        recover(context, target, thorough=True)
    else:
        _follow(context, target, list(stored.values()))


def _compare_all(context: RunContext, target: TargetTable) -> None:
    """Compares the audit, the rows and the markers. They are read in the reverse order of their writing."""
    table, entry = target.table, context.entry
    with context.reading() as session:
        copies, is_imported = session.markers.all(), session.state.get(Progress).filedge_imported
    rows = table.rows_by_hash()
    if not is_imported and isinstance(entry, Pipeline):
        from filedge_dagster.pipeline.recover.filedge import import_filedge_history

        copies |= import_filedge_history(context, entry, rows)
    stored, exists = table.markers(), table.columns() is not None
    if not (stored or copies or rows):
        return
    marked = {marker.content_hash for markers in (stored, copies) for marker in markers.values()}
    with context.reading() as session:
        strays = session.deliveries.by_content_hash(rows.keys() - marked)
        available = session.sightings.of(copies) if target.by_key else {}
    replaces_names = isinstance(entry, Pipeline) and entry.on_reused_name == "replace"
    rows = rows_by_delivery(table, rows, (copies | stored).values())
    facts = RecoveryFacts(
        stored, copies, rows if exists else None, strays, set(available), target.by_key, replaces_names
    )
    commit = plan_recovery(facts)
    if lost := sum(m.is_lost and not copies.get(m.delivery_id, m).is_lost for m in commit.updates):
        log.warning("%s has lost the rows of %d deliveries. Loading them again", table.name, lost)
    target.advance([*copies.values(), *stored.values()])
    written = target.commit([commit], Facts((), dict(stored)), keep_names=True).markers
    _follow(context, target, [*(stored | {marker.delivery_id: marker for marker in written}).values()])


def _follow(context: RunContext, target: TargetTable, markers: Sequence[Marker]) -> None:
    """Copies into the audit the markers that it has missed."""
    target.advance(markers)
    with context.writing() as session:
        known = session.markers.get([marker.delivery_id for marker in markers])
        missed = [
            m for m in markers if m.delivery_id not in known or known[m.delivery_id].sequence < m.sequence
        ]
        deliveries = session.deliveries.get([marker.delivery_id for marker in missed])
        claimed = [d for d in deliveries.values() if d.state is State.PROCESSING]
        # A share that is alive records its own commits, and knows more about them.
        others = {d.delivery_id for d in claimed if not context.inherits(d)}
        context.result.reclaimed += len(claimed) - len(others)
        news = [m for m in missed if m.delivery_id not in others and _is_news(m, known.get(m.delivery_id))]
        news = [marker for marker in news if not marker.is_only_a_member]
        writer = context.writer(session)
        writer.record(target.table.name, missed, events=map(_recovery_event, news))
        _credit_paths(context, session, [marker for marker in news if marker.delivery_id not in known])
        if any(marker.is_lost for marker in missed) and not target.table.has_rows():
            for topic in (Topic.CUT_CHANGES, Topic.EMPTY_TABLE):
                context.report(session, topic, [])
        target.save_watermark(session, unfinished=bool(missed))


def _credit_paths(context: RunContext, session: AuditSession, markers: list[Marker]) -> None:
    """Records where deliveries were loaded from, and their ranges, unless a present file tells it."""
    seen = session.sightings.of([marker.delivery_id for marker in markers])
    gone = [
        m for m in markers if m.path and (m.range_claim or all(s.path != m.path for s in seen[m.delivery_id]))
    ]
    context.writer(session).add_recovered(list(map(sighting_of, gone)))


def _is_news(marker: Marker, copy: Marker | None) -> bool:
    return copy is None or (copy.state, copy.is_lost) != (marker.state, marker.is_lost)


def _recovery_event(marker: Marker) -> HistoryEvent:
    state = "to be loaded again" if marker.is_lost else marker.state
    return HistoryEvent(
        marker.delivery_id, EventKind.RECOVERED, marker.path, f"the destination's marker says: {state}"
    )


def _report_if_emptied(context: RunContext, target: TargetTable) -> None:
    """Raises `rows_lost` if someone has emptied the table. That may be meant, so nothing is loaded again."""
    if not target.watermark.delivery_id or target.table.has_rows():
        return
    with context.writing() as session:
        watermark = session.state.get(Watermark, context.worker or "")
        if (
            not session.markers.expects_rows()
            or (target.by_key and not watermark.had_rows)
            or target.table.has_rows()
        ):
            return
        way_out = "To load every delivery again, drop the table"
        if target.by_key:
            way_out += ", since `reload` and `retract` cannot undo changes by key"
        else:
            way_out += ". For single deliveries, use `reload`, or `retract` to keep them out"
        message = f"{target.table.name} is empty, and the audit says that it has rows. {way_out}"
        last_load = max(marker.load_order for marker in session.markers.live().values())
        finding = Finding.error("rows_lost", context.name, message, str(last_load))
        context.report(session, Topic.EMPTY_TABLE, [Notice(finding)])
