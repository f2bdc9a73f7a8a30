"""Adds up the reports of an archive's members."""

from filedge_dagster.readers.contract import ReadReport
from filedge_dagster.readers.rows.control_totals import added


def added_up(parts: list[tuple[str, ReadReport]]) -> ReadReport:
    """Returns the report of a whole archive, given each member's name and report."""
    reports = [report for _, report in parts]
    lines = [report.lines for report in reports if report.lines is not None]
    dests = {dest for report in reports for dest in report.totals}
    return ReadReport(
        rows=sum(report.rows for report in reports),
        quarantined_rows=sum(report.quarantined_rows for report in reports),
        quarantine_path=next((report.quarantine_path for report in reports if report.quarantine_path), None),
        blank=all(report.blank for report in reports),
        dialect=reports[0].dialect,
        warnings=[warning for report in reports for warning in report.warnings],
        lines=sum(lines) if lines else None,
        other_lines=sum(report.other_lines for report in reports),
        totals={dest: added(r.totals[dest] for r in reports if dest in r.totals) for dest in dests},
        parts=parts,
    )
