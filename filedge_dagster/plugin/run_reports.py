"""Keeps a report of each Dagster run in the audit, which tells a later step what failed in an earlier one."""

import time
from collections.abc import Sequence

import dagster as dg

from filedge_dagster.audit.state import DagsterRunReport
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.plugin.metadata import plain_text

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


def add_to_report(context: RunContext, *, registered: bool = False) -> DagsterRunReport:
    """Adds the problems in the context's result to its run's report, and returns the report."""
    with context.writing() as session:
        reports = _newest_first(session.state.all(DagsterRunReport))
        earlier, problems = reports.pop(context.run_id, DagsterRunReport()), context.result.problems
        report = DagsterRunReport(
            updated=time.time(),
            share=context.worker,
            registered=registered or earlier.registered,
            problems=_shown([*earlier.problems, *problems]),
            problem_count=earlier.problem_count + len(problems),
        )
        failed = [run_id for run_id, other in reports.items() if other.problems]
        passed = [run_id for run_id, other in reports.items() if not other.problems]
        expired = failed[_REPORTS_KEPT:] + passed[_REPORTS_KEPT:]
        session.state.replace(DagsterRunReport, {context.run_id: report}, expired)
    return report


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
