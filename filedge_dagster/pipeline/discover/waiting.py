"""Says which deliveries wait for a companion that a key names. No file is opened."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from filedge_dagster.audit.records import Notice, Outcome, Sighting
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.storage.companions import split
from filedge_dagster.storage.scan import FolderScan, seconds_to_settle

READY_LEAD_SECONDS = 300
"""How much older than its data a new ready file may be. Tools that copy a folder keep no order."""
_PASSED = (Outcome.LOADED, Outcome.DUPLICATE, Outcome.VERIFIED)


@dataclass(frozen=True)
class UnlistedFiles(StateRecord):
    """The files that a shared checksum or control file had no line for. Its scope is the share."""

    kind = "unlisted_files"

    by_path: dict[str, list[str]] = field(default_factory=dict)
    """The companion's path and signature."""


def has_passed(earlier: Sighting | None, signature: str) -> bool:
    """Whether a file has got in as it is now. Its companions may then leave."""
    return earlier is not None and earlier.signature == signature and earlier.outcome in _PASSED


def awaited(pipeline: Pipeline, session: AuditSession, look: FolderScan, paths: list[str]) -> dict[str, str]:
    """Returns, for those of the paths that must wait, what they wait for."""
    if not paths or not pipeline.waits_for_companions:
        return {}
    earlier = session.sightings.present_at(paths)
    unlisted = {p: at for kept in session.state.all(UnlistedFiles).values() for p, at in kept.by_path.items()}
    causes = (
        (path, _cause(look, path, earlier.get(path), unlisted.get(path)))
        for path in paths
        if not has_passed(earlier.get(path), look.files[path].signature)
    )
    return {path: cause for path, cause in causes if cause}


def line_in(companion: str) -> str:
    return f"its line in {split(companion)[1]}"


def overdue(pipeline: Pipeline, look: FolderScan, paths: Iterable[str]) -> list[str]:
    """Returns those of the waiting paths that have waited for `manifest_wait_seconds`."""
    return [
        path for path in paths if not seconds_to_settle([look.files[path]], pipeline.manifest_wait_seconds)
    ]


def waiting_notices(
    pipeline: Pipeline, folder: Folder, look: FolderScan, waits: Mapping[str, str]
) -> list[Notice]:
    return [
        Notice(Finding.warning("file_waiting", folder.locate(path), f"it waits for {waits[path]}"), path)
        for path in overdue(pipeline, look, waits)
    ]


def _cause(look: FolderScan, path: str, earlier: Sighting | None, unlisted: list[str] | None) -> str | None:
    if missing := look.companions.missing(path):
        return " and ".join(missing)
    own = look.companions.of(path)
    if own.ready and _is_left_over(look, path, own.ready, earlier):
        return f"a new {split(own.ready)[1]}, as it has changed since. If it is whole, touch that file"
    if (
        unlisted
        and [unlisted[0], look.files[unlisted[0]].signature if unlisted[0] in own.claiming else ""]
        == unlisted
    ):
        return line_in(unlisted[0])
    return None


def _is_left_over(look: FolderScan, path: str, ready_path: str, earlier: Sighting | None) -> bool:
    """Whether a ready file announced an earlier delivery, and so says nothing about this one."""
    data, ready = look.files[path], look.files[ready_path]
    if earlier and earlier.signature == data.signature:
        return False
    is_used = (
        earlier is not None
        and bool(earlier.signature)
        and earlier.outcome is not Outcome.FAILED
        and StoredClaims.from_json(earlier.claims).ready_signature == ready.signature
    )
    if is_used:  # A folder can change without a newer time, by losing a part.
        return path in look.parts or data.modified > ready.modified
    return data.modified > ready.modified + READY_LEAD_SECONDS
