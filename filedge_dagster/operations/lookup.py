"""Finds the one delivery that a name, a path or a hash refers to."""

from collections.abc import Collection, Sequence

from filedge_dagster.audit import queries
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.operations.repair import can_be_accepted

_LISTED = 10


def find_delivery(audit: Audit, identifier: str, entries: Collection[str]) -> tuple[str, Delivery]:
    """Returns a delivery with its entry. Raises `not_found` or `ambiguous` unless exactly one matches."""
    with audit.connect() as connection:
        found = [
            (match.entry, delivery)
            for match in queries.find(connection, identifier, entries)
            for delivery in AuditSession(connection, match.entry).deliveries.get([match.delivery_id]).values()
        ]
    return _only_one(found, identifier, "delivery")


def find_refused(
    audit: Audit, identifier: str, entries: Collection[str], *, accept: bool = False
) -> tuple[str, Delivery]:
    """Returns a failed or held delivery with its entry, preferring those that are still in the folder."""
    with audit.connect() as connection:
        refused = queries.requeueable(connection, queries.find(connection, identifier, entries))
        present = [
            (entry, d)
            for entry, d in refused
            if AuditSession(connection, entry).sightings.of([d.delivery_id])
        ]
    entry, delivery = _only_one(present or refused, identifier, "failed delivery")
    if accept and not can_be_accepted(delivery):
        cause = "accepting cannot override this error. Fix the file or the config"
        raise FiledgeError("refused", f"cannot accept {delivery.path} ({delivery.error_code}): {cause}")
    return entry, delivery


def _only_one(found: Sequence[tuple[str, Delivery]], identifier: str, noun: str) -> tuple[str, Delivery]:
    if not found:
        raise FiledgeError("not_found", f"no {noun} has the name or hash {identifier!r}")
    if len(found) > 1:
        listed = ", ".join(f"{d.delivery_id[:12]} ({d.path}, {d.state})" for _, d in found[-_LISTED:])
        raise ConfigError(
            "ambiguous", f"{identifier!r} matches {len(found)} deliveries. Give one of: {listed}"
        )
    return found[0]
