"""What a planner is told. It is all that bears on the files at hand, and never the whole history."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Cause, Marker

Starts = Mapping[str, Mapping[str, Start]]
"""For a delivery id, the other deliveries that it shares a start with."""


class ReadFailure(NamedTuple):
    """Why a file could not be loaded when that was tried."""

    finding: Finding
    transient: bool = False
    """Whether another try may succeed although neither the file nor the config changes."""
    blocked_by: str | None = None


@dataclass
class Facts:
    arrivals: Sequence[Sighting]
    """The files to decide on."""
    markers: dict[str, Marker] = field(default_factory=dict)
    """By delivery id: the arrivals' own, and those of every delivery that the other facts name."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The delivery that was last accepted at each arrival's path."""
    accepted: Collection[str] = ()
    failures: Mapping[int, ReadFailure] = field(default_factory=dict)
    """By sighting id."""
    reloading: str | None = None
    """The delivery that someone has asked to load again."""
    reason: str | None = None
    restoring: Marker | None = None
    """A retracted start of that delivery, whose rows are to come back with it."""
    starts_with: Starts = field(default_factory=dict)
    """The shorter deliveries that each delivery starts with."""
    present_at: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The paths that now hold each delivery in `names`."""
    ranges: Chains = field(default_factory=Chains)
    """The loaded source ranges near those of the arrivals."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """For the path of each file of mended rows, the delivery that they were quarantined from."""
    failed: Sequence[tuple[Sighting, Finding]] = ()
    """The snapshots that were refused in earlier runs, and are still there."""
    group_limits: Mapping[str, int] = field(default_factory=dict)
    """For the deliveries that were in flight at a death, how many may now share their transaction."""
    column_values: Mapping[int, dict[str, str]] = field(default_factory=dict)
    """By sighting id, the values that its path and its header give."""
    scopes: Mapping[int, str] = field(default_factory=dict)
    """By sighting id, those of them that `replace_by` names."""
    unplaced: Mapping[int, ReadFailure] = field(default_factory=dict)
    """By sighting id, why those values cannot be read."""
    member_ids: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By sighting id, the id of each member of an archive or folder that has several."""
    rivals: Sequence[Sighting] = ()
    """The files that other shares registered, and have not yet dealt with."""

    @cached_property
    def start_of(self) -> Starts:
        """The longer deliveries that start with each delivery."""
        longer: dict[str, dict[str, Start]] = defaultdict(dict)
        for long, starts in self.starts_with.items():
            for short, start in starts.items():
                longer[short][long] = start
        return longer

    @cached_property
    def _dependants(self) -> Mapping[str, list[Marker]]:
        found = defaultdict(list)
        for marker in self.markers.values():
            if parent := marker.origin if marker.is_live else marker.kept_for:
                found[parent].append(marker)
        return found

    @cached_property
    def _holders(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for marker in self.markers.values():
            for member in marker.members if marker.is_live else ():
                found[member].append(marker.delivery_id)
        return found

    def holders(self, delivery_id: str) -> list[str]:
        """The live archives and folders that have this content among their members."""
        return self._holders.get(delivery_id, [])

    def dependants(self, marker: Marker) -> list[Marker]:
        """The deliveries whose rows belong with this one's: mended rows, and rows kept in its place."""
        return self._dependants.get(marker.delivery_id, [])

    def own(self, sighting: Sighting) -> Marker | None:
        return self.markers.get(sighting.delivery_id)

    def named(self, sighting: Sighting) -> Marker | None:
        """What was last accepted at this file's path."""
        return self.markers.get(self.names.get(sighting.path, ""))

    def longest(self, marker: Marker) -> Marker:
        """The last version that a delivery grew into, or the delivery itself."""
        while marker.cause is Cause.GREW and marker.grew_into in self.markers:
            marker = self.markers[marker.grew_into]
        return marker

    def start(self, shorter: str, longer: str) -> Start | None:
        return self.starts_with.get(longer, {}).get(shorter)

    def relatives(self, delivery_id: str) -> list[str]:
        """The deliveries that this one starts with, or is a start of."""
        return [*self.starts_with.get(delivery_id, ()), *self.start_of.get(delivery_id, ())]

    def is_accepted(self, sighting: Sighting) -> bool:
        own = self.own(sighting)
        return sighting.delivery_id in self.accepted or bool(own and own.accepted)
