"""Says which landed files are due to move. No file is opened."""

from datetime import timedelta

from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.config.archive import AfterLoad
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.changes import companion_signature
from filedge_dagster.pipeline.discover.landing import pending_removals
from filedge_dagster.storage.scan import FolderScan

_FOREVER = timedelta(days=100 * 365)


def due_sightings(context: RunContext, session: AuditSession, settings: AfterLoad) -> list[Sighting]:
    """Returns the present files of this run's share that have been committed for as long as `after`."""
    since = now() - min(settings.delay, _FOREVER)
    return [sighting for sighting in session.sightings.committed_before(since) if context.owns(sighting.path)]


def is_as_checked(pipeline: Pipeline, look: FolderScan, sighting: Sighting) -> bool:
    """Whether a delivery and its companions are listed as they were when it was sighted."""
    path = sighting.path
    return path in look.files and (sighting.signature, sighting.sidecar_signature) == (
        look.files[path].signature,
        companion_signature(pipeline, look, path),
    )


def pending_moves(
    context: RunContext, session: AuditSession, pipeline: Pipeline, look: FolderScan
) -> set[str]:
    """Returns the paths of the deliveries that a run would move, or finish moving."""
    if not pipeline.after_load:
        return set()
    due = due_sightings(context, session, pipeline.after_load)
    unfinished = (removal.delivery_path for removal in pending_removals(session).values())
    return {*unfinished, *(sighting.path for sighting in due if is_as_checked(pipeline, look, sighting))}
