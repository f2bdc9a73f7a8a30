"""Records in the audit what a transaction in the destination did."""

from collections import ChainMap
from collections.abc import Sequence

from filedge_dagster.audit.records import Delivery, Event, Notice
from filedge_dagster.ingest.journal import LOST, Journal
from filedge_dagster.ingest.ledger import Change, Ledger, mirror
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Step

RECONCILIATION = "reconciliation"


def note_quarantine(run: Run, steps: Sequence[Step]) -> None:
    """Markers do not count quarantined rows, so the audit must have them before the destination commits."""
    if partial := [_with_report(step) for step in steps if step.report and step.report.quarantined_rows]:
        with run.writing() as books:
            books.deliveries.save(partial, "quarantined_row_count", "quarantine_path", "dialect")


def record_commit(
    run: Run, journal: Journal, ledger: Ledger, steps: Sequence[Step], changes: Sequence[Change]
) -> None:
    events = [event for step in steps for event in _conclude(run, journal, ledger, step)]
    markers = {marker.content_hash: marker for _, marker in changes}
    passed = [s.content_hash for s in steps if s.action == "pass" and s.item.delivery.state != "COMMITTED"]
    with run.writing() as books:
        # Read afresh: another share may have recorded these, and knows more of them.
        behind = {h: d for h, d in books.deliveries.get(passed).items() if d.state != "COMMITTED"}
        deliveries = ChainMap(behind, journal.delivery(books, list(markers)))
        markers |= {h: marker for h in behind if (marker := ledger.get(h))}
        for content_hash, marker in markers.items():
            if content_hash in deliveries:
                mirror(deliveries[content_hash], marker, ledger.table.name)
        books.deliveries.save([deliveries[h] for h in markers if h in deliveries], *_RECORDED)
        books.deliveries.note(events, run.run_id)
        journal.save_sightings(books, [step.item.sighting for step in steps])
        read = [(step, step.report) for step in steps if step.report]
        warnings = [
            Notice(w, step.path, step.item.sighting.provenance) for step, r in read for w in r.warnings
        ]
        run.settle(books, "reading", warnings, (step.path for step, _ in read))
        for topic in (LOST, RECONCILIATION):
            run.settle(books, topic, [], markers)
        ledger.save_watermark(books)


_RECORDED = (
    *("state", "error_message", "retryable", "mishaps", "group_limit", "path", "size", "dest_table"),
    *("row_count", "quarantined_row_count", "quarantine_path", "dialect", "disposition", "sequence"),
    *("scope", "event_time", "grew_into", "committed_at"),
)


def _conclude(run: Run, journal: Journal, ledger: Ledger, step: Step) -> list[Event]:
    how = "grew into" if step.grew else "replaced by"
    detail = f"{how} {step.path} ({step.content_hash})"
    events = [Event(marker.content_hash, "superseded", marker.path, detail) for marker in step.supersedes]
    if step.action == "load" and step.report:
        _with_report(step)
        run.result.committed += 1
        run.result.rows_committed += step.report.rows
        run.result.quarantined_rows += step.report.quarantined_rows
        journal.conclude(step.item, "loaded", step.report.rows)
        events.append(Event(step.content_hash, "committed", step.path, f"{step.report.rows} rows"))
    elif step.action == "skip":
        journal.conclude(step.item, "loaded", 0, step.note, shown="superseded")
        events.append(Event(step.content_hash, "superseded", step.path, step.note))
    elif (original := _original(ledger, step)) == step.path:
        journal.conclude(step.item, "loaded", shown="already loaded")
    else:
        run.result.duplicates += 1
        journal.conclude(step.item, "duplicate", detail=f"the same bytes as {original}")
    return events


def _original(ledger: Ledger, step: Step) -> str:
    """The path from which a delivery was loaded."""
    marker = ledger.get(step.content_hash)
    return marker.path if marker and marker.path else step.item.delivery.path


def _with_report(step: Step) -> Delivery:
    delivery, report = step.item.delivery, step.report
    if report:
        delivery.quarantined_row_count = report.quarantined_rows
        delivery.quarantine_path, delivery.dialect = report.quarantine_path, report.dialect or None
    return delivery
