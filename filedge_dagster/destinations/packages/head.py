"""The head protocol, which takes the place of a lock and of an open transaction."""

from collections.abc import Sequence

from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import MarkerChange, MarkerConflict
from filedge_dagster.destinations.markers import in_sequence, markers_to_write
from filedge_dagster.destinations.packages.state import TableState
from filedge_dagster.destinations.packages.store import LoadPackage, PackageStore


class HeadCommitter:
    """Keeps the head that was last read, so a plan that was made from its markers commits on no other.

    It moves to another run's head only while it raises `MarkerConflict`. An attempt that is still under way
    and its retry start from the same head, so at most one of them lands.
    """

    def __init__(self, store: PackageStore) -> None:
        self.store = store
        self.state = store.refresh()

    def check_markers(self, changes: Sequence[MarkerChange]) -> list[Marker]:
        """Returns the markers to write. Raises `MarkerConflict` if one is not as it was seen."""
        ids = {marker.delivery_id for _, marker in changes}
        try:
            return markers_to_write(in_sequence(self.store.read_markers(ids, None)) if ids else {}, changes)
        except Unavailable:  # The markers of a head that is long outdated may be gone.
            self._move_to(self.store.refresh())
            raise

    def commit(self, package: LoadPackage) -> None:
        """Commits, and after an error finds out what landed."""
        store, landed = self.store, None
        try:
            store.commit(package)
            self.state, landed = package.state, True
        except BadInput:
            landed = False
            raise
        except Unavailable as error:
            # Even a refusal may answer a client's second try, of which the first had landed.
            state = store.settle(package)
            landed = state.includes(package.state.head)
            if state.head == package.state.head:
                self.state = state
                return
            self._move_to(state)
            landed = False if isinstance(error, MarkerConflict) else None
            raise
        finally:
            store.release([*package.rows.staged, *package.keys.staged], landed=landed)

    def _move_to(self, state: TableState) -> None:
        """Takes a state that was just read, and raises `MarkerConflict` if it has another head."""
        before, self.state = self.state, state
        if state.head != before.head:
            raise MarkerConflict(
                f"{self.store.qualified_name}: another run has committed meanwhile"
            ) from None
