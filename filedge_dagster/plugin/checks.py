"""Shows findings as the results of asset checks."""

from collections.abc import Callable, Collection, Iterator, Sequence

import dagster as dg

from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.assets import MetadataRows
from filedge_dagster.lineage.describe import standing_findings
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.metadata import markdown_text, to_metadata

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
    "records_not_stored": "arrivals",
    **dict.fromkeys(("range_gap", "range_overlap"), "ranges"),
    "pii_exposed": "privacy",
    "destination_rows_mismatch": "reconciled",
}


def check_spec(name: str, asset: dg.AssetKey) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(name, asset=asset, description=DESCRIPTIONS[name])


def selected_results(
    context: dg.OpExecutionContext,
    checks: Sequence[dg.AssetCheckSpec],
    findings: Sequence[Finding],
    elsewhere: Sequence[str] = (),
) -> Iterator[dg.AssetCheckResult]:
    """Yields the results of an asset's selected checks. `elsewhere` names the entry's other checks."""
    special = {*elsewhere, *(check.name for check in checks)}
    for check in checks:
        if dg.AssetCheckKey(check.asset_key, check.name) in context.selected_asset_check_keys:
            yield check_result(check.asset_key, check.name, shown_by(check.name, findings, special))


def shown_by(check: str, findings: Sequence[Finding], others: Collection[str] = ()) -> list[Finding]:
    """Returns a check's own findings. A general check gets all that none of the `others` shows."""
    if check in _CHECK_OF.values():
        # Without the audit, no check can say that all is well.
        return [f for f in findings if _CHECK_OF.get(f.code) == check or f.code == "audit_unavailable"]
    return [finding for finding in findings if _CHECK_OF.get(finding.code) not in others]


def check_result(asset: dg.AssetKey, name: str, findings: Sequence[Finding]) -> dg.AssetCheckResult:
    errors = errors_in(findings)
    ordered = errors + [finding for finding in findings if finding.severity != "error"]
    rows = MetadataRows(
        {"code": f.code, "cause": f.message, "path": f.path, "severity": f.severity} for f in ordered
    )
    more = f" (and {len(ordered) - 1:,} more)" if len(ordered) > 1 else ""
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=name,
        passed=not findings,
        severity=dg.AssetCheckSeverity.WARN if findings and not errors else dg.AssetCheckSeverity.ERROR,
        description=markdown_text(str(ordered[0])[:1000] + more) if ordered else None,
        metadata=to_metadata({"findings": rows}),
    )


def current_findings(runner: Runner, read: Callable[[], list[Finding]] | None = None) -> list[Finding]:
    """Returns the findings that stand, or those from `read`, with any outage that the audit does not have."""
    context, error = runner.context, runner.context.result.error
    try:
        findings = read() if read else standing_findings(context)
    except FiledgeError as outage:
        findings, error = [], outage
    is_missing = error and all(finding.code != error.code for finding in findings)
    return [Finding.from_error(error, context.name), *findings] if error and is_missing else findings
