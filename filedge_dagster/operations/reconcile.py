"""Compares a table with its markers and, if asked, its values with their files."""

from collections.abc import Mapping

from filedge_dagster.audit.records import Notice, Topic
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.row_keys import rows_by_delivery
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.pipeline.table import TargetTable


def reconcile(runner: Runner, *, deep: bool = False) -> Verification:
    """Compares each delivery's number of rows, and with `deep` its values. Differences stand as findings."""
    context = runner.context
    with context.locked():
        if deep:
            runner.register(runner.discover())  # So that a file that has gone or changed is known.
        with runner.open_table() as target:
            by_hash, table = target.table.rows_by_hash(), target.table.qualified_name
            with context.reading() as session:
                markers = session.markers.all()
                edited = {
                    f.subject
                    for f in session.findings.stored()
                    if f.finding.code == "destination_values_mismatch"
                }
            counts = rows_by_delivery(target.table, by_hash, markers.values())
            found = {
                id_: finding
                for id_ in dict.fromkeys([*markers, *counts])
                if (finding := _difference(id_, markers.get(id_), counts.get(id_, 0), table, target.by_key))
            }
            summary = {
                "table": table,
                "deliveries": sum(not m.container for m in markers.values()),
                "rows": sum(by_hash.values()),
            }
            if deep:
                loaded = [
                    id_ for id_, m in markers.items() if m.is_live and id_ in counts and id_ not in found
                ]
                found |= _compare_values(runner, target, markers, loaded)
                edited.intersection_update(
                    id_ for id_, finding in found.items() if finding.severity != "error"
                )
        with context.writing() as session:
            notices = [Notice(finding, id_) for id_, finding in found.items() if finding.severity == "error"]
            # A difference in values stands until they have been compared again.
            judged = (session.findings.subjects(Topic.RECONCILIATION) - edited).union(
                n.subject for n in notices
            )
            context.report(session, Topic.RECONCILIATION, notices, judged)
            if by_hash and not notices:
                context.report(session, Topic.EMPTY_TABLE, [])
            emptied = session.findings.standing(Topic.EMPTY_TABLE) if target.by_key else []
    return Verification("table", summary, [*emptied, *found.values()])


def _compare_values(
    runner: Runner, target: TargetTable, markers: Mapping[str, Marker], ids: list[str]
) -> dict[str, Finding]:
    from filedge_dagster.operations.evidence.values import ValueComparison

    source = runner.format.source(target, dry_run=True)
    return ValueComparison(runner.context, target, source, markers).findings(ids)


def _difference(id_: str, marker: Marker | None, rows: int, table: str, by_key: bool) -> Finding | None:
    if marker is None:
        message = f"{table} has {rows} rows of a delivery that the audit does not know"
        return Finding.error("destination_rows_mismatch", id_, message, str(rows))
    wanted = marker.rows if marker.is_live and not marker.members else 0
    # Later changes by key overwrite a delivery's rows, so only a surplus is certainly wrong.
    if not (rows > marker.rows or marker.is_lost if by_key else rows != wanted):
        return None
    message = f"{table} has {rows} of its rows, and the audit says {wanted} ({marker.content_hash})"
    return Finding.error("destination_rows_mismatch", marker.path or id_, message, f"{rows} {wanted}")
