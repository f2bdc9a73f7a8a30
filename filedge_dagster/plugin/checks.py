"""Findings as asset checks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import dagster as dg

from filedge_dagster.audit import queries
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.plugin.metadata import ROWS_SHOWN, markdown_text, table, values

DESCRIPTIONS = {
    "arrivals": "The folder can be read, every announced file came, and the source is not silent.",
    "ranges": "The ranges in the sidecars chain, with no gap and no overlap.",
    "deliveries": "No delivery in the folder has failed, and none has a warning.",
    "verified": "What the manifests claim holds.",
    "privacy": "No tagged data is unencrypted, or behind an API without auth.",
    "last_run": "Nothing failed in the latest run. It fails a run once good data has gone downstream.",
    "reconciled": "The table has the rows that the audit says, delivery by delivery.",
}
_CHECK_OF = {
    **dict.fromkeys(("file_missing", "source_silent", "landing_unavailable", "unclaimed_file"), "arrivals"),
    **dict.fromkeys(("range_gap", "range_overlap"), "ranges"),
    "pii_exposed": "privacy",
    "destination_rows_mismatch": "reconciled",
}


def check_spec(name: str, asset: dg.AssetKey) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(name, asset=asset, description=DESCRIPTIONS[name])


def selected_results(
    context: dg.AssetExecutionContext,
    checks: Sequence[dg.AssetCheckSpec],
    findings: Sequence[Finding],
    elsewhere: Sequence[str] = (),
) -> Iterator[dg.AssetCheckResult]:
    """Share findings among one asset's checks. The general one takes all that no other check shows."""
    special = {*elsewhere, *(check.name for check in checks)}
    for check in checks:
        if check.key in context.selected_asset_check_keys:
            yield check_result(check.asset_key, check.name, shown_by(check.name, findings, special))


def shown_by(check: str, findings: Sequence[Finding], others: Collection[str] = ()) -> list[Finding]:
    if check in _CHECK_OF.values():
        # Without the audit, no check can say that all is well.
        return [f for f in findings if _CHECK_OF.get(f.code) == check or f.code == "audit_unavailable"]
    return [finding for finding in findings if _CHECK_OF.get(finding.code) not in others]


def check_result(asset: dg.AssetKey, name: str, findings: Sequence[Finding]) -> dg.AssetCheckResult:
    errors = errors_in(findings)
    ordered = errors + [finding for finding in findings if finding.severity != "error"]
    more = f" (and {len(ordered) - 1:,} more)" if len(ordered) > 1 else ""
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=name,
        passed=not findings,
        severity=dg.AssetCheckSeverity.WARN if findings and not errors else dg.AssetCheckSeverity.ERROR,
        description=markdown_text(str(ordered[0])[:1000] + more) if ordered else None,
        metadata=values({"findings": table([_row(finding) for finding in ordered[:ROWS_SHOWN]])}),
    )


def standing(context: RunContext) -> list[Finding]:
    """An entry's findings, with a finding for each failed delivery that is still in its folder."""
    try:
        with context.reading() as session:
            findings = session.findings.standing()
            failed = queries.standing_failures(session.connection, context.name, ROWS_SHOWN)
    except FiledgeError as error:
        return [Finding.from_error(error, context.name)]
    said = set(findings)
    return findings + [replace(d.error, path=d.path) for d in failed if d.error and d.error not in said]


def _row(finding: Finding) -> dict[str, str]:
    return {
        "code": finding.code,
        "cause": finding.message,
        "path": finding.path,
        "severity": finding.severity,
    }
