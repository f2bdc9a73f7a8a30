"""Reads loaded deliveries as a reload would, and writes none of their rows."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.errors import ConfigError, FiledgeError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.failures import read_failure
from filedge_dagster.pipeline.load.groups import groups
from filedge_dagster.pipeline.load.source import LoadedRows, RowSource, Slice
from filedge_dagster.pipeline.plan.actions import Commit, Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.readers import ReadAgain


def rehearse(context: RunContext, source: RowSource, files: Sequence[Sighting]) -> None:
    """Raises `reload_failed` for the first file that would fail."""
    facts, done = source.gather(files), 0
    due = {id_: marker._replace(in_table=False) for id_, marker in facts.markers.items() if marker.is_live}
    if refusals := source.plan(replace(facts, markers=facts.markers | due)).refusals:
        raise _would_fail(refusals[0].finding)
    commits = [Commit(file, facts.markers[file.delivery_id]) for file in files]
    for group in groups(commits, {}, ordered=True):
        for commit, rows in zip(group, source.read(group, facts), strict=True):
            if commit.sighting and (cause := _obstacle(commit, rows, source, facts)):
                raise _would_fail(read_failure(commit.sighting, cause, context.folder).finding)
        context.progress("Checking", done := done + len(group), len(commits))


def _would_fail(finding: Finding) -> FiledgeError:
    return FiledgeError("reload_failed", f"nothing was loaded again, because a file would fail: {finding}")


def _obstacle(commit: Commit, rows: LoadedRows | Exception, source: RowSource, facts: Facts) -> object:
    if isinstance(rows, Exception):
        return rows
    while not isinstance(rows.rows, Slice):
        try:
            deque(rows.rows(), maxlen=0)
            break
        except ReadAgain:
            continue
        except (Unavailable, ConfigError):
            raise
        except (FiledgeError, OSError) as error:
            return error
    confirmed = source.confirm(commit, rows.report(), facts)
    return confirmed if isinstance(confirmed, Refusal) else None
