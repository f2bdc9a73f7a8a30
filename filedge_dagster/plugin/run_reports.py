"""Keeps a report of each Dagster run in the audit, which tells a later step what failed in an earlier one."""

import time
from collections.abc import Mapping, Sequence

import dagster as dg

from filedge_dagster.audit.state import DagsterRunReport
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.plugin.metadata import markdown_text, plain_text

_PROBLEMS_SHOWN = 10
_REPORTS_KEPT = 50
"""How many reports with problems are kept for an entry, and how many without."""


def read_reports(context: RunContext) -> dict[str, DagsterRunReport]:
    """Returns the entry's reports by run id, newest first."""
    with context.reading() as session:
        return _newest_first(session.state.all(DagsterRunReport))


def is_registered(context: RunContext) -> bool:
    with context.reading() as session:
        return session.state.get(DagsterRunReport, context.run_id).registered


def add_to_report(
    context: RunContext, *, registered: bool = False, finished: bool = False
) -> DagsterRunReport:
    """Adds the problems in the context's result to its run's report, and returns the report."""
    with context.writing() as session:
        reports = _newest_first(session.state.all(DagsterRunReport))
        earlier, folder = reports.pop(context.run_id, DagsterRunReport()), f"{context.entry.dir.rstrip('/')}/"
        problems = [text.replace(folder, "") if folder != "/" else text for text in context.result.problems]
        problems = [text for text in problems if text not in earlier.problems]
        report = DagsterRunReport(
            updated=time.time(),
            share=context.worker,
            registered=registered or earlier.registered,
            finished=finished,
            problems=_shown([*earlier.problems, *problems]),
            problem_count=earlier.problem_count + len(problems),
        )
        failed = [run_id for run_id, other in reports.items() if other.problems]
        passed = [run_id for run_id, other in reports.items() if not other.problems]
        expired = failed[_REPORTS_KEPT:] + passed[_REPORTS_KEPT:]
        session.state.replace(DagsterRunReport, {context.run_id: report}, expired)
    return report


def latest_report(
    instance: dg.DagsterInstance, key: dg.AssetKey, reports: Mapping[str, DagsterRunReport]
) -> tuple[str | None, DagsterRunReport]:
    """Returns the id and the report of the entry's latest run, even if that failed before it could report."""
    for record in instance.get_asset_records([key]):
        if (run_id := record.asset_entry.last_run_id) and (run := instance.get_run_by_id(run_id)):
            report = reports.get(run_id, DagsterRunReport())
            if run.status is dg.DagsterRunStatus.FAILURE and not (report.finished or report.problems):
                return run_id, DagsterRunReport(problems=["It stopped before it could say why. See its log."])
    return next(iter(reports.items()), (None, DagsterRunReport()))


def last_run_result(key: dg.AssetKey, run_id: str | None, report: DagsterRunReport) -> dg.AssetCheckResult:
    if not run_id:
        text = "Nothing to check: the entry has not run in Dagster yet."
    elif report.problems:
        lines = _problem_text(report.problems, report.problem_count).splitlines()
        text = f"Run {run_id[:8]} failed. The other checks show what still stands, and its remedy.\n"
        text += "".join(f"\n- {markdown_text(line)}" for line in lines)
    else:
        text = f"Nothing failed in run {run_id[:8]}."
    return dg.AssetCheckResult(
        asset_key=key,
        check_name="last_run",
        passed=not report.problems,
        description=text,
        metadata={"run": dg.MetadataValue.dagster_run(run_id)} if run_id else {},
    )


def _problem_text(problems: Sequence[str], count: int = 0) -> str:
    """Returns the first problems, one on each line. `count` is the total, if `problems` is only a part."""
    more = max(count, len(problems)) - _PROBLEMS_SHOWN
    return "\n".join(_shown(problems) + [f"… and {more:,} more"] * (more > 0))


def problem_metadata(problems: Sequence[str]) -> dg.TextMetadataValue | None:
    return dg.MetadataValue.text(_problem_text(problems)) if problems else None


def run_failure(problems: Sequence[str], count: int = 0) -> dg.Failure:
    """Returns the error that fails a run. Dagster must not retry it: the audit decides what is retried."""
    return dg.Failure(_problem_text(problems, count), allow_retries=False)


def _shown(problems: Sequence[str]) -> list[str]:
    return [plain_text(problem)[:1000] for problem in problems[:_PROBLEMS_SHOWN]]


def _newest_first(reports: dict[str, DagsterRunReport]) -> dict[str, DagsterRunReport]:
    return dict(sorted(reports.items(), key=lambda item: -item[1].updated))
