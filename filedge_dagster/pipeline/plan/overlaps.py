"""Finds members of an archive or folder that would repeat the lines of another file or member."""

from collections.abc import Iterator

from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import Commit, Refusal
from filedge_dagster.pipeline.plan.facts import Facts


def shared_rows(start: Start) -> int:
    """The rows that the shorter of two files must have for them to share one. A cut row is not shared."""
    return 1 if start is Start.WHOLE_LINES else 2


def overlapping_member(commit: Commit, facts: Facts) -> Refusal | None:
    """Refuses an archive if a new member starts with live content, or is its start. It must be counted."""
    sighting, archive = commit.sighting, commit.load
    assert sighting and archive
    if archive.accepted or not facts.starts_with:
        return None
    changed = {marker.delivery_id: marker for marker in commit.markers}
    for part in commit.parts:
        if (earlier := facts.markers.get(part.delivery_id)) and earlier.is_live:
            continue
        for other, start, is_longer in _relatives(part, facts, changed):
            if other.is_live and (part if is_longer else other).rows >= shared_rows(start) and other.rows:
                return doubts.member_overlaps(sighting, part, other, is_start=is_longer)
    return None


def _relatives(
    part: Marker, facts: Facts, changed: dict[str, Marker]
) -> Iterator[tuple[Marker, Start, bool]]:
    """Yields each marker that shares its start with a member, how, and whether it is the longer one."""
    for starts, is_longer in ((facts.starts_with, False), (facts.start_of, True)):
        for id_, start in starts.get(part.delivery_id, {}).items():
            is_disproved = (
                is_longer and start is Start.UNPROVEN and part.fingerprint and part.fingerprint.is_covered
            )
            if not is_disproved and (other := changed.get(id_) or facts.markers.get(id_)):
                yield other, start, is_longer
