"""What one run of a pipeline with `after_load` leaves for the next."""

from dataclasses import dataclass

from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord
from filedge_dagster.core.markers import unescape_path


@dataclass(frozen=True)
class PendingRemoval(StateRecord):
    """A landed file that is safe in the archive, and is yet to be deleted. Its scope is its escaped path."""

    kind = "pending_removal"

    signature: str = ""
    delivery_path: str = ""
    """The path that says which share deletes it."""


@dataclass(frozen=True)
class KnownArchive(StateRecord):
    """The archive that has been searched for files which the audit did not know to be there."""

    kind = "known_archive"

    location: str = ""


def pending_removals(session: AuditSession) -> dict[str, PendingRemoval]:
    return {unescape_path(scope): record for scope, record in session.state.all(PendingRemoval).items()}
