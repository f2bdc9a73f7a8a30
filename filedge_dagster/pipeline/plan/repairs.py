"""Plans `retract` and `reload --all`, and says when `retract` or `reload` would leave the table wrong."""

from filedge_dagster.audit.records import Delivery, now
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.core.markers import Cause, Disposition, Marker
from filedge_dagster.pipeline.plan.actions import Commit, departure
from filedge_dagster.pipeline.plan.corrections import comeback
from filedge_dagster.pipeline.plan.facts import Facts

_BY_KEY = "changes applied by key cannot be told apart afterwards. To apply all again, use `reload --all`"


def plan_retraction(delivery: Delivery, facts: Facts, entry: Entry, reason: str | None) -> Commit:
    """Takes out the rows of a delivery and its members, and keeps it out even if it has never loaded.

    Under `replace_by`, the version before it becomes due again. `facts` must have all its versions.
    """
    marker = facts.markers.get(delivery.delivery_id)
    if marker is None:
        marker = Marker(delivery.delivery_id, delivery.content_hash, delivery.path, delivery.size, now())
        return Commit(leaving=[_retracted(marker)], note=reason)
    leaving = [
        m for content in (marker, *_members(marker, facts)) for m in departure(_retracted(content), facts)[0]
    ]
    updates = []
    if isinstance(entry, Pipeline) and entry.replace_by and marker.scope and not marker.origin:
        gone = {other.delivery_id for other in leaving}
        versions = (
            m for m in facts.markers.values() if m.scope == marker.scope and m.delivery_id not in gone
        )
        updates = comeback((version for version in versions if not version.origin), entry)
    return Commit(leaving=leaving, updates=updates, removes=leaving, note=reason)


def plan_reload_of_all(facts: Facts, *, by_key: bool, empties: bool) -> Commit:
    """Makes every live delivery due again. Unless that `empties` the table, its rows stay until it loads."""
    due = [marker._replace(in_table=False) for marker in facts.markers.values()]
    due.sort(key=lambda marker: marker.load_order)
    return Commit(updates=due, clears=empties and by_key, removes=due if empties and not by_key else ())


def _members(archive: Marker, facts: Facts) -> list[Marker]:
    members = (facts.markers[id_] for id_ in archive.members if id_ in facts.markers)
    return [member for member in members if not member.is_retracted]


def _retracted(marker: Marker) -> Marker:
    changed = marker._replace(state=Disposition.RETRACTED, in_table=False)
    return changed._replace(cause=None, kept_for=None, grew_into=None)


def against_retraction(marker: Marker | None, facts: Facts, *, by_key: bool, is_snapshot: bool) -> str | None:
    """Why a delivery must not be retracted. `is_snapshot` means that its rows are the whole table."""
    if marker is None or marker.is_retracted or marker.is_lost:
        return None
    if by_key:
        return _BY_KEY
    if is_snapshot and marker.is_live and not marker.origin:
        return "under write_mode truncate that would empty the table. Send, or reload, another snapshot"
    for content in (marker, *_members(marker, facts)):
        if (longest := facts.longest(content)) is not content and longest.is_live:
            return f"its rows are now part of a longer file. Retract that one: {longest.delivery_id}"
    return None


def against_reload(marker: Marker | None, facts: Facts, *, by_key: bool, is_snapshot: bool) -> str | None:
    """Why a delivery must not be loaded again. `is_snapshot` means that loading it replaces the table."""
    if marker is None:
        return "it was never loaded. Use requeue"
    if by_key and not (marker.is_retracted or marker.is_lost):
        return _BY_KEY
    if not facts.arrivals:
        return "its file is no longer in the landing folder, nor in the archive"
    longest = facts.longest(marker)
    if longest is marker and marker.cause is Cause.GREW:
        return (
            f"it was cut short, and the whole file has failed. Mend or retract that one: {marker.grew_into}"
        )
    has_successor = (
        longest.is_live if longest is not marker else marker.cause in (Cause.OUTDATED, Cause.REPLACED)
    )
    if has_successor and not is_snapshot:
        return "a later delivery has taken its place, so rows would double. Retract that one first"
    return None
