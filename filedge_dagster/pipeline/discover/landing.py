"""Lists a pipeline's landing folder, without what has gone to its archive."""

from contextlib import nullcontext
from dataclasses import dataclass

from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.folder import Listing
from filedge_dagster.core.markers import unescape_path
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.storage.scan import FolderScan, scan


@dataclass(frozen=True)
class PendingRemoval(StateRecord):
    """A landed file that is safe in the archive, and is yet to be deleted. Its scope is its escaped path."""

    kind = "pending_removal"

    signature: str = ""
    delivery_path: str = ""
    """The path that says which share deletes it."""


def pending_removals(session: AuditSession) -> dict[str, PendingRemoval]:
    return {unescape_path(scope): record for scope, record in session.state.all(PendingRemoval).items()}


def scan_landing(context: RunContext, pipeline: Pipeline, session: AuditSession | None = None) -> FolderScan:
    """Lists the landing folder, without archived files. Pass `session` if one is open."""
    if not pipeline.after_load:
        return scan(context.folder, pipeline.file_pattern, pipeline)
    with nullcontext(session) if session else context.reading() as reading:
        leaving = {path: removal.signature for path, removal in pending_removals(reading).items()}
    landing, archive = f"{pipeline.dir.rstrip('/')}/", f"{pipeline.after_load.move_to}/"
    inside = (archive.removeprefix(landing),) if archive.startswith(landing) else ()

    def without_archived(listing: Listing) -> Listing:
        files = {
            path: info
            for path, info in listing.files.items()
            if leaving.get(path) != info.signature and not path.startswith(inside)
        }
        unscanned = [path for path in listing.unscanned if not f"{path}/".startswith(inside)]
        return Listing(files, unscanned, listing.unsafe_links)

    return scan(
        context.folder, pipeline.file_pattern, pipeline, without_archived if leaving or inside else None
    )
