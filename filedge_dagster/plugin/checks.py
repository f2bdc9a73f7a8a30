"""Shows findings as the results of asset checks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import dagster as dg

from filedge_dagster.audit.activity import Activity
from filedge_dagster.config.project import identifier
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.describe import ROWS_SHOWN, describe_values, full_listing, standing_findings
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.metadata import markdown_text, to_metadata

if TYPE_CHECKING:
    from filedge_dagster.operations.advice import Advice

DESCRIPTIONS = {
    "arrivals": "The folder can be read, and all that is due has come.",
    "ranges": "The ranges in the sidecars chain, with no gap and no overlap.",
    "deliveries": "No delivery in the folder has failed, and none has a warning.",
    "verified": "What the manifests claim holds.",
    "privacy": "No tagged data is unencrypted, or behind an API without auth.",
    "last_run": "Nothing failed in the latest run. It fails a run once good data has gone downstream.",
    "reconciled": "The table has the rows that the audit says, delivery by delivery.",
}
_CODES = {
    "arrivals": (
        *("delivery_late", "file_missing", "file_waiting", "landing_unavailable", "records_not_stored"),
        *("source_silent", "unclaimed_file"),
    ),
    "ranges": ("range_gap", "range_overlap"),
    "privacy": ("pii_exposed",),
    "reconciled": ("destination_rows_mismatch", "destination_values_mismatch"),
}
"""The checks that show only some codes. Any other check is a general one."""
_CHECK_OF = {code: check for check, codes in _CODES.items() for code in codes}
_STOPS_EVERY_CHECK = ("audit_unavailable", "landing_unavailable")
_LONGEST_CAUSE = 1000
_DESCRIBED = 5
"""How many findings a result's description has. The others are in its metadata."""


def check_spec(name: str, asset: dg.AssetKey) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(name, asset=asset, description=DESCRIPTIONS[name])


def selected_results(
    context: dg.OpExecutionContext,
    checks: Sequence[dg.AssetCheckSpec],
    findings: Sequence[Finding],
    elsewhere: Sequence[str] = (),
    run: RunContext | None = None,
) -> Iterator[dg.AssetCheckResult]:
    """Yields the results of an asset's selected checks. `elsewhere` names the entry's other checks."""
    special = {*elsewhere, *(check.name for check in checks)}
    for check in checks:
        if dg.AssetCheckKey(check.asset_key, check.name) in context.selected_asset_check_keys:
            yield judge(check.asset_key, check.name, findings, special, run)


def judge(
    asset: dg.AssetKey,
    name: str,
    findings: Sequence[Finding],
    others: Collection[str],
    run: RunContext | None,
) -> dg.AssetCheckResult:
    """Returns a check's result, given all of an entry's findings. During an outage it does not pass."""
    if own := shown_by(name, findings, others):
        return check_result(asset, name, own, run)
    error = run and run.result.error
    outages = [f for f in findings if f.code in _STOPS_EVERY_CHECK or (error and f.code == error.code)]
    if outages:
        return check_result(asset, name, outages, run, heading="This check could not judge.")
    if name == "ranges" and run and not _has_ranges(run):
        return check_result(asset, name, [], note="Nothing to check: no sidecar has stated a source range.")
    return check_result(asset, name, [])


def shown_by(check: str, findings: Sequence[Finding], others: Collection[str] = ()) -> list[Finding]:
    """Returns a check's own findings. A general check gets all that none of the `others` shows."""
    if check in _CODES:
        return [finding for finding in findings if finding.code in _CODES[check]]
    return [finding for finding in findings if _CHECK_OF.get(finding.code) not in others]


def check_result(
    asset: dg.AssetKey,
    name: str,
    findings: Sequence[Finding],
    run: RunContext | None = None,
    note: str | None = None,
    heading: str = "",
) -> dg.AssetCheckResult:
    """Returns the result that shows these findings, or `note` if there are none.

    With `run`, paths are relative to the entry's folder, and each finding names the repairs that apply.
    """
    if not findings:
        text = markdown_text(note) if note else DESCRIPTIONS.get(name)
        return dg.AssetCheckResult(asset_key=asset, check_name=name, passed=True, description=text)
    from filedge_dagster.operations.advice import advise

    advice = advise(run, sorted(findings, key=lambda finding: finding.severity != "error"))
    job = f"{identifier(run.project.owner_of(run.name))}_repair" if run else ""
    paragraphs = [heading, *(_describe(item, job) for item in advice[:_DESCRIBED])]
    if len(advice) > _DESCRIBED:
        paragraphs.append(f"… and {len(advice) - _DESCRIBED:,} more, which the metadata lists.")
    listed = [(item.finding.path, f"{item.finding.code} {_target(item)}".strip()) for item in advice]
    # JSON opens in a dialog. A table would widen the page, and push the description out of the window.
    facts = {"findings": list(map(_as_json, advice[:ROWS_SHOWN])), **full_listing("all_findings", listed)}
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=name,
        passed=False,
        severity=dg.AssetCheckSeverity.ERROR if errors_in(findings) else dg.AssetCheckSeverity.WARN,
        description="\n\n".join(filter(None, paragraphs)),
        metadata=to_metadata(facts),
    )


def check_evaluation(result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """Returns a result as an event that a sensor, or a step that does not own the check, can report."""
    facts = {name: getattr(result, name) for name in ("passed", "metadata", "severity", "description")}
    return dg.AssetCheckEvaluation(cast(dg.AssetKey, result.asset_key), str(result.check_name), **facts)


def current_findings(runner: Runner, read: Callable[[], list[Finding]] | None = None) -> list[Finding]:
    """Returns the findings that stand, or those from `read`, with any outage that the audit does not have."""
    context, error = runner.context, runner.context.result.error
    try:
        findings = read() if read else standing_findings(context)
    except FiledgeError as outage:
        findings, error = [], outage
    is_missing = error and all(finding.code != error.code for finding in findings)
    return [Finding.from_error(error, context.name), *findings] if error and is_missing else findings


def _has_ranges(run: RunContext) -> bool:
    with run.reading() as session:
        return bool(session.sightings.sources()) and Activity(session.connection, run.name).has_ranges()


def _describe(advice: "Advice", job: str) -> str:
    finding, values = advice.finding, describe_values(advice.column_values)
    lines = [markdown_text(str(finding)[:_LONGEST_CAUSE] + f" ({values})" * bool(values))]
    lines.append(f"- Remedy: {markdown_text(advice.remedy)}")
    for action, target, effect in advice.repairs:
        config = f'{{action: {action}, target: "{target}", reason: "{finding.code}"}}'
        lines.append(f"- To {effect}, launch `{job}` with\\\n  `{config}`")
    return "\n".join(lines)


def _as_json(advice: "Advice") -> dict[str, Any]:
    finding = advice.finding
    return {
        "path": finding.path,
        "code": finding.code,
        "severity": finding.severity,
        "cause": finding.message[:_LONGEST_CAUSE],
        "remedy": advice.remedy,
        "repairs": [{"action": r.action, "target": r.target, "reason": finding.code} for r in advice.repairs],
        **({"values": dict(advice.column_values)} if advice.column_values else {}),
    }


def _target(advice: "Advice") -> str:
    return advice.repairs[0].target if advice.repairs else ""
