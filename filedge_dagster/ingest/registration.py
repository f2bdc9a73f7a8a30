"""Writes what a look at the folder found into the audit."""

from dataclasses import dataclass, field
from typing import Any

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.records import Delivery, Known, Notice, Sighting, now
from filedge_dagster.ingest.run import UNFINISHED, Run

LAST_ARRIVAL = "last_arrival"
FILE_TOPICS = ("sidecar", "reading")
"""Findings under these topics stand for as long as their file is there."""


@dataclass
class Examination:
    """Audit records that are not written yet. Making one changes nothing."""

    sightings: list[Sighting] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    known: dict[str, Known] = field(default_factory=dict)
    """What the audit held for these paths at the time."""
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """By topic: all that stands under it now, within the run's share."""
    memos: dict[str, Any] = field(default_factory=dict)


def register(run: Run, examination: Examination) -> None:
    """Record the sightings, and leave new deliveries PENDING. Nothing is judged here."""
    with run.writing() as books:
        paths = [sighting.path for sighting in examination.sightings] + examination.gone
        present = {path: seen[-1] for path, seen in books.sightings.at(paths).items() if seen[-1].present}

        def is_unchanged(path: str) -> bool:
            """False if another run has registered this path since it was examined."""
            then, today = examination.known.get(path), present.get(path)
            return (then and then.id) == (today and today.id)

        sightings = [sighting for sighting in examination.sightings if is_unchanged(sighting.path)]
        arrived = [s for s in sightings if _carry_over(s, present.get(s.path))]
        gone = list(filter(is_unchanged, examination.gone))
        books.sightings.retire(present[p] for p in [*gone, *(s.path for s in sightings)] if p in present)
        books.sightings.add(sightings)
        _await_load(run, books, sightings)
        if vacated := gone + [sighting.path for sighting in arrived if sighting.path in present]:
            for topic in FILE_TOPICS:
                run.settle(books, topic, [], vacated)
        for topic, notices in examination.notices.items():
            mine = [subject for _, subject in books.findings.subjects(topic) if run.owns(subject)]
            run.settle(books, topic, notices, mine)
        for key, value in examination.memos.items():
            books.memos.set(key, value)
        if any(sighting.resent for sighting in sightings) or not books.memos.get(LAST_ARRIVAL):
            books.memos.set(LAST_ARRIVAL, now().isoformat())
        if sightings or gone:
            books.memos.set(UNFINISHED, True)


def _carry_over(sighting: Sighting, earlier: Sighting | None) -> bool:
    """Work out `resent`, and return whether the path holds other bytes than it did."""
    if earlier is None or earlier.content_hash != sighting.content_hash:
        return True
    still_waiting = earlier.resent and earlier.outcome in (None, "failed", "held")
    sighting.resent = still_waiting or earlier.modified != sighting.modified
    return False


def _await_load(run: Run, books: Books, sightings: list[Sighting]) -> None:
    known = books.deliveries.get({sighting.content_hash for sighting in sightings})
    new: dict[str, Delivery] = {}
    for s in sightings:
        if s.content_hash not in known and s.content_hash not in new:
            new[s.content_hash] = Delivery(s.content_hash, s.path, s.size, s.seen_at, s.seen_at)
    again = [d for d in known.values() if d.state == "FAILED" and not d.retracted]
    for delivery in again:
        delivery.state = "PENDING"
    books.deliveries.add(list(new.values()))
    books.deliveries.save(again, "state")
    run.result.new_files += len(new)
    run.result.retried += len(again)
