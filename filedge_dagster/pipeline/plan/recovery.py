"""Plans how to bring markers, the audit's copies of them and the table's rows into agreement."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from filedge_dagster.audit.records import Delivery, now
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.plan.actions import Commit
from filedge_dagster.pipeline.plan.facts import Facts


class RecoveryFacts(NamedTuple):
    stored: Mapping[str, Marker]
    """The destination's markers."""
    copies: Mapping[str, Marker]
    rows: Mapping[str, int] | None
    """The table's rows, counted by delivery id, or by hash if they have no marker.

    None if there is no table.
    """
    strays: Mapping[str, Delivery | None]
    """The hashes of rows without a marker, each with the audit's record if it has one."""
    available: Collection[str]
    """The deliveries whose files are in the folder."""
    by_key: bool
    replaces_names: bool
    """Whether `on_reused_name` is `replace`."""


def plan_recovery(facts: RecoveryFacts) -> Commit:
    """Writes what only the audit remembers, and marks as lost what the table should have and lacks.

    Rows that should have left are removed, unless they stand in for a delivery that must be loaded again.
    """
    markers = _latest(facts)
    behind = {id_ for id_, marker in markers.items() if _is_behind(facts.stored.get(id_), marker)}
    rows, applied = facts.rows or {}, _applied_changes(markers, facts)
    for id_, marker in markers.items():
        if marker.members and marker.is_live:
            continue
        if not marker.is_live:
            is_there = id_ in rows and not facts.by_key and (id_ in behind or marker.in_table)
            markers[id_] = marker._replace(in_table=is_there, kept_for=None)
        elif marker.rows and facts.rows is None:
            markers[id_] = marker._replace(in_table=False)
        elif marker.rows and id_ in behind and not _had_rows(facts.stored.get(id_), marker):
            is_there = id_ in applied if facts.by_key else rows.get(id_) == marker.rows
            markers[id_] = marker._replace(in_table=is_there)
    for id_, marker in markers.items():
        if marker.members and marker.is_live:
            is_whole = not any(markers[member].is_lost for member in marker.members if member in markers)
            markers[id_] = marker._replace(in_table=is_whole)
    lost, removed = [marker for marker in markers.values() if marker.is_lost], []
    for id_, marker in markers.items():
        if marker.in_table and not marker.is_live:
            awaited = _successor(marker, markers, lost)
            markers[id_] = marker._replace(in_table=awaited is not None, kept_for=awaited)
            removed += [] if awaited else [marker]
    for content_hash, delivery in facts.strays.items():
        delivery_id, path, size = (
            (delivery.delivery_id, delivery.path, delivery.size) if delivery else (content_hash, "", None)
        )
        markers[delivery_id] = Marker(delivery_id, content_hash, path, size, now(), rows[content_hash])
    updates = [marker for id_, marker in markers.items() if marker != facts.stored.get(id_)]
    updates.sort(key=lambda marker: marker.load_order)
    if facts.by_key:
        # An empty table that is to be filled again must forget the changes that it has seen.
        return Commit(updates=updates, clears=facts.rows == {} and any(marker.is_lost for marker in updates))
    return Commit(updates=updates, removes=removed)


def _latest(facts: RecoveryFacts) -> dict[str, Marker]:
    """The later version of each marker, in the present format."""
    markers = dict(facts.stored)
    for id_, copy in facts.copies.items():
        stored = markers.get(id_)
        if stored is None or stored.sequence < copy.sequence:
            markers[id_] = copy
        elif stored.needs_upgrade:
            # The audit of format 1 knew more than the marker did, but the marker may be ahead of it.
            markers[id_] = copy._replace(**{name: getattr(stored, name) for name in _FORMAT_1})
    old = sorted((m for m in markers.values() if m.needs_upgrade), key=lambda marker: marker.sequence)
    named = {path: m.delivery_id for m in markers.values() for path in m.names}
    named |= {m.path: m.delivery_id for m in old if m.path and m.delivery_id not in facts.copies}
    for marker in old:
        names = tuple(
            p for p in dict.fromkeys([*marker.names, marker.path]) if named.get(p) == marker.delivery_id
        )
        upgraded = marker._replace(needs_upgrade=False, names=names, load_order=marker.sequence)
        if not marker.is_live:
            cause = (
                Cause.GREW if marker.grew_into else Cause.REPLACED if facts.replaces_names else Cause.OUTDATED
            )
            upgraded = upgraded._replace(cause=None if marker.is_retracted else cause)
        markers[marker.delivery_id] = upgraded
    return markers


_FORMAT_1 = (
    "path",
    "size",
    "committed_at",
    "rows",
    "state",
    "in_table",
    "sequence",
    "event_time",
    "grew_into",
)


def _is_behind(stored: Marker | None, latest: Marker) -> bool:
    """Whether the destination's marker is missing, or from a backup."""
    return stored is None or stored.sequence < latest.sequence


def _had_rows(stored: Marker | None, latest: Marker) -> bool:
    """Whether a backup's marker shows that the backup has the rows of a live delivery."""
    same = stored and stored.rows == latest.rows
    return bool(stored and same and stored.is_live and stored.in_table and latest.in_table)


def _applied_changes(markers: Mapping[str, Marker], facts: RecoveryFacts) -> set[str]:
    """The change files that need not be applied again, although the destination has no marker for them.

    Changes overwrite one another, so the rows show only how far the table got. If every file is still
    there, all are applied again, which also restores the memory of deleted keys.
    """
    live = [marker for marker in markers.values() if marker.is_live and marker.rows]
    if not facts.by_key or facts.stored or not facts.rows:
        return set()
    imported = {marker.delivery_id for marker in live if marker.load_order < 0}
    if not imported and all(m.delivery_id in facts.available or m.container in facts.available for m in live):
        return set()
    reached = max((m.load_order for m in markers.values() if m.delivery_id in facts.rows), default=None)
    return imported | {m.delivery_id for m in live if reached is not None and m.load_order <= reached}


def _successor(marker: Marker, markers: dict[str, Marker], lost: list[Marker]) -> str | None:
    """The lost delivery that took the place of a superseded one, if there is one."""
    longest = Facts((), markers).longest(marker)
    if longest.is_lost:
        return longest.delivery_id
    if longest.cause is Cause.REPLACED:
        lost = [other for other in lost if longest.path in (other.path, *other.names)]
    elif longest.cause is Cause.OUTDATED:
        lost = [other for other in lost if other.scope == longest.scope and not other.origin]
    else:
        return None
    return max(lost, key=lambda other: other.load_order).delivery_id if lost else None
