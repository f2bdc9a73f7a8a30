"""What a planner can decide, and the changes to markers that follow from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Disposition, Marker
from filedge_dagster.pipeline.plan.facts import Facts, ReadFailure

MOST_NAMES = 1000
"""A marker remembers this many paths of identical files, the latest ones."""


class Refusal(NamedTuple):
    """A file stays out. It fails, unless it is only `held` until another delivery is out of its way."""

    sighting: Sighting
    finding: Finding
    blocked_by: str | None = None
    """The delivery that causes the refusal. If its marker changes, the file is planned again."""
    held: bool = False
    transient: bool = False
    reported: bool = False
    """Whether the cause already stands as a finding, so that the failure needs no alert of its own."""

    @classmethod
    def after(cls, sighting: Sighting, failure: ReadFailure) -> "Refusal":
        return cls(sighting, failure.finding, failure.blocked_by, transient=failure.transient)


class Commit(NamedTuple):
    """Changes to the table and its markers that happen in one transaction, or not at all."""

    sighting: Sighting | None = None
    """The file that this deals with."""
    load: Marker | None = None
    """If the file's rows are to be written, their marker, without the counts."""
    leaving: Sequence[Marker] = ()
    """The new markers of the deliveries that are superseded or retracted."""
    updates: Sequence[Marker] = ()
    """Other new or changed markers."""
    parts: Sequence[Marker] = ()
    """If `load` has members, the markers of those whose rows are to be written."""
    removes: Sequence[Marker] = ()
    """The deliveries whose rows leave, as they were loaded."""
    clears: bool = False
    """Whether every row leaves."""
    takes_name: bool = False
    """Whether the file becomes the last content to be accepted at its path."""
    concludes: bool = True
    """False if the file is refused all the same."""
    riders: Sequence["Commit"] = ()
    """Commits without rows that hold only if this one does."""
    refusal: Refusal | None = None
    """What happens instead if the file turns out to have at least `refusal_rows` rows."""
    refusal_rows: int = 1
    note: str | None = None
    findings: Sequence[Finding] = ()

    @property
    def markers(self) -> list[Marker]:
        return [*self.leaving, *self.updates, *self.parts, *([self.load] if self.load else [])]


@dataclass
class Plan:
    """The commits that do not depend on one another. A file that it leaves out is planned after them.

    Refusals are final only in a plan without commits, since any commit may remove their cause.
    """

    commits: list[Commit] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    _written: set[str] = field(default_factory=set)
    _used: set[str] = field(default_factory=set)

    def add(self, commit: Commit, relied_on: Iterable[str] = ()) -> bool:
        """Adds a commit, unless it depends on one that was offered before. Returns whether it was added."""
        writes = {marker.delivery_id for marker in commit.markers}
        uses = writes.union(relied_on)
        is_free = self._written.isdisjoint(uses) and self._used.isdisjoint(writes)
        if is_free:
            self.commits.append(commit)
        self._written |= writes
        self._used |= uses
        return is_free


def new_marker(sighting: Sighting, facts: Facts) -> Marker:
    """The marker of a file that is about to load."""
    own, claims = facts.own(sighting), sighting.provenance
    marker = Marker(
        *(sighting.delivery_id, sighting.content_hash, sighting.path, sighting.size, sighting.seen_at),
        event_time=claims.event_time,
        fingerprint=sighting.fingerprint,
        arrived_at=sighting.arrival,
        accepted=facts.is_accepted(sighting),
        range_claim=None if sighting.problem else claims.range_claim(),
        scope=facts.scopes.get(sighting.id, ""),
        row_values=sighting.path_values,
        column_values=facts.column_values.get(sighting.id),
    )
    if own is None:
        return marker
    if not own.is_live:
        return marker._replace(content_hash=own.content_hash, size=own.size or marker.size)
    # Loading it again changes nothing about where it stands among the others.
    return own._replace(
        path=marker.path,
        in_table=True,
        fingerprint=marker.fingerprint,
        accepted=marker.accepted,
        cause=None,
        row_values=marker.row_values,
        column_values=marker.column_values,
        dated_path=own.dated_path or (own.path if own.path != marker.path else None),
    )


def superseded(marker: Marker, cause: Cause, grew_into: str | None = None) -> Marker:
    changed = marker._replace(state=Disposition.SUPERSEDED, cause=cause, grew_into=grew_into)
    return changed._replace(in_table=False, kept_for=None)


def departure(marker: Marker, facts: Facts, heir: str | None = None) -> tuple[list[Marker], list[Marker]]:
    """What leaves the table with a delivery, whose new marker is given, and what else changes.

    Its mended rows leave too, unless they pass to `heir`, a longer version that quarantines the same rows.
    """
    leaving, updates = [marker], []
    for other in facts.dependants(marker):
        if other.is_live and heir:
            updates.append(other._replace(origin=heir))
        elif other.is_live:
            leaving += departure(superseded(other, Cause.ORIGIN_LEFT), facts)[0]
        else:
            leaving.append(other._replace(in_table=False, kept_for=None))
    return leaving, updates


def kept_rows(marker: Marker | None, facts: Facts) -> list[Marker]:
    """The new markers of the superseded rows that stood in for a delivery until it was loaded again."""
    kept = [other for other in facts.dependants(marker) if not other.is_live] if marker else []
    return [other._replace(in_table=False, kept_for=None) for other in kept]


def with_riders(commits: Iterable[Commit]) -> Iterator[Commit]:
    for commit in commits:
        yield commit
        yield from commit.riders


def changed_markers(
    commits: Iterable[Commit],
    markers: Mapping[str, Marker],
    names: Mapping[str, str],
    keep_names: bool = False,
) -> list[Marker]:
    """The markers that these commits write, each once, in the order of the commits.

    A marker's names follow from the commits' files, unless `keep_names` says that it has the right ones.
    """
    changed: dict[str, Marker] = {}

    def current(delivery_id: str) -> Marker | None:
        return changed.get(delivery_id) or markers.get(delivery_id)

    def rename(delivery_id: str, path: str, *, keep: bool) -> None:
        if (marker := current(delivery_id)) and (path in marker.names) != keep:
            others = tuple(name for name in marker.names if name != path)
            changed[delivery_id] = marker._replace(names=(*others, path)[-MOST_NAMES:] if keep else others)

    for commit in with_riders(commits):
        for marker in commit.markers:
            before = current(marker.delivery_id)
            kept_names = before.names if before and marker.cause is not Cause.REPLACED else ()
            has_its_names = keep_names or marker.names == kept_names
            changed[marker.delivery_id] = marker if has_its_names else marker._replace(names=kept_names)
        if commit.takes_name and (sighting := commit.sighting) and sighting.present:
            if (previous := names.get(sighting.path)) and previous != sighting.delivery_id:
                rename(previous, sighting.path, keep=False)
            rename(sighting.delivery_id, sighting.path, keep=True)
    return list(changed.values())
