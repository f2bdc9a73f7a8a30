"""Gives each file of an `upsert` pipeline its position, which decides whose row a key keeps."""

from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from itertools import groupby

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import Commit, Plan, new_marker
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.ordering import Snapshot, arrival_order, date_orders, time_keys

_WHOLE_DIGITS = 10
"""A position is a number with this many digits before its point, which is left out."""


class Timeline:
    """Orders files as snapshots are ordered. It is given the markers that have the highest positions."""

    def __init__(self, markers: Sequence[Marker], waiting: Sequence[Snapshot]) -> None:
        # Members and mended rows have the position of their file, which speaks for them if it is here.
        files = sorted(markers, key=lambda marker: not (marker.container or marker.origin))
        placed = sorted({marker.position: marker for marker in files if marker.position}.items())
        self._positions = [position for position, _ in placed]
        self._files = [Snapshot.of_marker(marker) for _, marker in placed]
        self._readings = [time_keys(order) for order in date_orders([*self._files, *waiting])]

    def reaches(self, file: Snapshot) -> bool:
        """Whether these markers go back far enough to place a file."""
        return self._place(file)[1]

    def is_later(self, file: Snapshot, other: Snapshot) -> bool | None:
        """Compares by event time and by the dates in the names. None if they do not tell."""
        answers = set[bool | None]()
        for keys in self._readings:
            pairs = ((key(file), key(other)) for key in keys)
            answers.add(
                next((ours > theirs for ours, theirs in pairs if ours and theirs and ours != theirs), None)
            )
        return answers.pop() if len(answers) == 1 else None

    def ambiguous(self, files: Sequence[Snapshot]) -> list[Snapshot]:
        """Returns the files whose order depends on whether the day or the month comes first."""
        first, *others = (self._sorted(files, reading) for reading in range(len(self._readings)))
        return [file for place, file in enumerate(first) if any(file is not o[place] for o in others)]

    def positions(self, files: Sequence[Snapshot]) -> dict[str, str]:
        """Places these files among the markers, and returns their positions by delivery id."""
        positions: list[str | None] = [*self._positions]
        for file in self._sorted(files, 0):
            place, _ = self._place(file)
            self._files.insert(place, file)
            positions.insert(place, None)
        found, start = dict[str, str](), 0
        for is_new, run in groupby(positions, lambda position: position is None):
            end = start + len(list(run))
            if is_new:
                below, above = positions[start - 1] if start else None, next(iter(positions[end:]), None)
                ids = (file.delivery_id for file in self._files[start:end])
                found.update(zip(ids, _between(below, above, end - start), strict=True))
            start = end
        return found

    def _sorted(self, files: Sequence[Snapshot], reading: int) -> list[Snapshot]:
        ordered = sorted(files, key=arrival_order)
        for key in reversed(self._readings[reading]):
            if all(map(key, ordered)):
                ordered.sort(key=key)
        return ordered

    def _place(self, file: Snapshot) -> tuple[int, bool]:
        """Returns where a file goes, and whether a marker was met below which nothing can be newer."""
        place, is_dated = len(self._files), any(key(file) for key in self._readings[0])
        for index in reversed(range(len(self._files))):
            is_later = self.is_later(file, self._files[index])
            if is_later is None and arrival_order(file) >= arrival_order(self._files[index]):
                if not is_dated:
                    return place, True
            elif is_later:
                return place, True
            else:
                place = index
        return place, False


def with_positions(plan: Plan, facts: Facts) -> Plan:
    """Completes a plan that was made as for `cdc`."""
    files = {c.sighting.id: Snapshot.of_file(c.sighting) for c in plan.commits if c.sighting}
    timeline = Timeline(list(facts.markers.values()), list(files.values()))
    commits, loading = [], set[str]()
    for commit in plan.commits:
        if not (commit.sighting and commit.sighting.delivery_id in loading):  # Other copies wait a round.
            commit = _applied_again(commit, facts, timeline) or commit
            commits.append(commit := _with_known_members(commit, facts, timeline))
            loading.update([commit.load.delivery_id] if commit.load else [])
    new = [files[c.sighting.id] for c in commits if c.sighting and c.load and not c.load.position]
    doubtful = [
        f.sighting for f in timeline.ambiguous(new) if f.sighting and not facts.is_accepted(f.sighting)
    ]
    refusals = doubts.ambiguous_order(doubtful, "Land them one at a time, the oldest first")
    refused = {sighting.delivery_id for sighting in doubtful}
    positions = timeline.positions([file for file in new if file.delivery_id not in refused])
    placed = [
        commit._replace(load=commit.load._replace(position=positions[commit.load.delivery_id]))
        if commit.load and not commit.load.position
        else commit
        for commit in commits
        if not (commit.load and commit.load.delivery_id in refused)
    ]
    placed.sort(key=lambda commit: (commit.load and commit.load.position) or "")  # A member keeps its last.
    return Plan(placed, plan.refusals + refusals)


def _applied_again(commit: Commit, facts: Facts, timeline: Timeline) -> Commit | None:
    """Loads known content again if it has come as a later file, since other files may have come between."""
    sighting = commit.sighting
    if not sighting or commit.load or not commit.takes_name or commit.leaving:
        return None
    own = facts.own(sighting)
    if not (own and _has_come_again(own, sighting, facts, timeline)):
        return None
    marker = Snapshot.of_file(sighting).written_to(new_marker(sighting, facts))
    return Commit(sighting, marker._replace(position=None), takes_name=True)


def _with_known_members(commit: Commit, facts: Facts, timeline: Timeline) -> Commit:
    """Applies again those members of a new archive that came before, in an earlier file."""
    sighting, archive = commit.sighting, commit.load
    if not (sighting and archive and archive.members) or archive.position:
        return commit
    parts = {part.delivery_id: part for part in commit.parts}
    for id_ in archive.members:
        known = parts.get(id_) or facts.markers[id_]
        if _has_come_again(known, sighting, facts, timeline):
            parts[id_] = Snapshot.of_file(sighting).written_to(known)._replace(position=None)
    return commit._replace(parts=list(parts.values()))


def _has_come_again(known: Marker, sighting: Sighting, facts: Facts, timeline: Timeline) -> bool:
    """Whether applied content is in a file with a later date, or under a name that held other bytes."""
    if not (known.is_live and known.position and (known.rows or known.members)) or known.origin:
        return False
    is_later = timeline.is_later(Snapshot.of_file(sighting), Snapshot.of_marker(known))
    return facts.named(sighting) not in (None, facts.own(sighting)) if is_later is None else is_later


def _between(below: str | None, above: str | None, count: int) -> list[str]:
    """Returns evenly spaced positions, with as few digits as will do."""
    with localcontext(Context(prec=len(below or "") + len(above or "") + 30)):
        low = _number(below) if below else Decimal(0)
        step = Decimal(1)
        while above and low + step * count >= _number(above):
            step /= 10
        spelt = (f"{low + step * n:f}".partition(".") for n in range(1, count + 1))
        return [whole.zfill(_WHOLE_DIGITS) + fraction.rstrip("0") for whole, _, fraction in spelt]


def _number(position: str) -> Decimal:
    return Decimal(f"{position[:_WHOLE_DIGITS]}.{position[_WHOLE_DIGITS:]}0")
