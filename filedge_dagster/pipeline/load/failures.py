"""Turns whatever stopped a file from loading into a fact for the planner."""

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import ReadFailure


def read_failure(sighting: Sighting, cause: object, folder: Folder) -> ReadFailure:
    if isinstance(cause, Refusal):
        return ReadFailure(cause.finding, blocked_by=cause.blocked_by)
    if isinstance(cause, FiledgeError):
        full = folder.locate(sighting.path)
        place = full if cause.detail.startswith(f"{full}: ") else sighting.path
        return ReadFailure(Finding.from_error(cause, place), transient=not isinstance(cause, BadInput))
    if isinstance(cause, OSError):
        return ReadFailure(
            Finding.error("file_unreadable", sighting.path, cause.strerror or str(cause)), True
        )
    # The message of an unexpected error may quote a cell, so only its kind and place are kept.
    trace = cause.__traceback__ if isinstance(cause, BaseException) else None
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}" if trace else ""
    message = (
        f"{type(cause).__name__}{where}. Run `filedge-dagster validate` on the file to see the whole error"
    )
    return ReadFailure(Finding.error("load_failed", sighting.path, message), transient=True)
