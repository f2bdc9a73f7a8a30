"""Plans `retract`, and says when `retract` or `reload` would leave the table wrong."""

from filedge_dagster.audit.records import Delivery, now
from filedge_dagster.core.markers import Cause, Disposition, Marker
from filedge_dagster.pipeline.plan.actions import Commit, departure, hashes
from filedge_dagster.pipeline.plan.facts import Facts

_BY_KEY = "changes applied by key cannot be told apart afterwards. Drop the table to apply all again"


def plan_retraction(delivery: Delivery, facts: Facts, reason: str | None) -> Commit:
    """Takes a delivery's rows out, and keeps it out even if it has never loaded."""
    marker = facts.markers.get(delivery.delivery_id) or Marker(
        delivery.delivery_id, delivery.content_hash, delivery.path, delivery.size, now()
    )
    retracted = marker._replace(state=Disposition.RETRACTED, in_table=False, cause=None, kept_for=None)
    leaving, _ = departure(retracted._replace(grew_into=None), facts)
    return Commit(leaving=leaving, removes=hashes(leaving), note=reason)


def against_retraction(marker: Marker | None, facts: Facts, *, by_key: bool, is_snapshot: bool) -> str | None:
    """Why a delivery must not be retracted. `is_snapshot` means that its rows are the whole table."""
    if marker is None or marker.is_retracted or marker.is_lost:
        return None
    if by_key:
        return _BY_KEY
    if is_snapshot and marker.is_live and not marker.origin:
        return "under write_mode truncate that would empty the table. Send, or reload, another snapshot"
    if (longest := facts.longest(marker)) is not marker and longest.is_live:
        return f"its rows are now part of a longer file. Retract that one: {longest.content_hash}"
    return None


def against_reload(marker: Marker | None, facts: Facts, *, by_key: bool, is_snapshot: bool) -> str | None:
    """Why a delivery must not be loaded again. `is_snapshot` means that loading it replaces the table."""
    if marker is None:
        return "it was never loaded. Use requeue"
    if by_key and not (marker.is_retracted or marker.is_lost):
        return _BY_KEY
    if not facts.arrivals:
        return "its file is no longer in the landing folder"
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
