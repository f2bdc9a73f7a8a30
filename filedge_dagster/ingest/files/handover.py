"""Pipelines without a table: files are verified and deduplicated, then wait for the user's own code."""

import tempfile
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from filedge_dagster.audit.queries import best_provenance
from filedge_dagster.audit.records import Event, Sighting, now
from filedge_dagster.completeness.ranges import Chains, held_by
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.ingest.files.sidecars import Policy
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Item
from filedge_dagster.storage.content import CHUNK_BYTES, Contents
from filedge_dagster.storage.scan import natural_order

_SOUND = ("verified", "duplicate")


@dataclass(frozen=True)
class LandedFile:
    """A verified file. It is handed over in every run until it is acknowledged."""

    path: str
    """Relative to the pipeline's `dir`."""
    url: str
    content_hash: str
    size: int
    source_manifest: dict[str, Any] | None
    """The sidecar's fields, as `lineage --json` gives them."""
    _run: Run = field(repr=False, compare=False)
    _contents: Contents = field(repr=False, compare=False)

    def open(self) -> BinaryIO:
        """A private copy of the bytes that were verified. Raises `FiledgeError` if the file has changed."""
        copy = tempfile.SpooledTemporaryFile(32 * CHUNK_BYTES)  # noqa: SIM115
        with self._contents.stream(self.path, self.content_hash) as witness:
            while chunk := witness.read(CHUNK_BYTES):
                copy.write(chunk)
            witness.confirm()
        copy.seek(0)
        return cast(BinaryIO, copy)

    def acknowledge(self, rows: int | None = None) -> None:
        """Record that the file has been dealt with, so that it is not handed over again."""
        with self._run.writing() as books:
            delivery = books.deliveries.get([self.content_hash])[self.content_hash]
            if delivery.state != "COMMITTED":
                delivery.state, delivery.error_message, delivery.row_count = "COMMITTED", None, rows
                delivery.run_id, delivery.committed_at = self._run.run_id, now()
                books.deliveries.save([delivery])
                books.deliveries.note([Event(self.content_hash, "acknowledged", self.path)], self._run.run_id)


def pending_files(run: Run, pipeline: Pipeline, contents: Contents) -> list[LandedFile]:
    """The files that wait, in natural order, one for each content hash."""
    with run.reading() as books:
        waiting = [delivery for delivery in books.deliveries.unfinished("PENDING") if not delivery.held]
        seen = books.sightings.of([delivery.content_hash for delivery in waiting])
    files = []
    for delivery in waiting:
        # Before a table step, sightings are still open, and pass if their sidecars hold so far.
        sound = [s for s in seen[delivery.content_hash] if s.present and _is_sound(s, pipeline)]
        if sound:
            path, manifest = sound[0].path, best_provenance(delivery, sound).as_json()
            url = contents.folder.locate(path)
            files.append(
                LandedFile(path, url, delivery.content_hash, delivery.size or 0, manifest, run, contents)
            )
    return sorted(files, key=lambda file: natural_order(file.path))


def _is_sound(sighting: Sighting, pipeline: Pipeline) -> bool:
    if sighting.outcome is None and pipeline.dest_table:
        return not (sighting.problem and pipeline.source_manifest == "required")
    return sighting.outcome in _SOUND


def verify(run: Run, pipeline: Pipeline, contents: Contents, journal: Journal, items: list[Item]) -> None:
    policy, passed, held = Policy(pipeline, contents.folder), [], []
    verified = {item.sighting.content_hash for item in items if item.sighting.outcome in _SOUND}
    with run.reading() as books:
        ranges = (
            Chains(books.sightings.with_ranges(superseded=False)) if pipeline.on_overlap == "hold" else None
        )
    for item in sorted(items, key=lambda item: natural_order(item.sighting.path)):
        delivery, sighting = item.delivery, item.sighting
        if sighting.outcome in _SOUND:
            continue
        try:
            policy.enforce(sighting)
            policy.enforce(sighting, _records(pipeline, contents, sighting))
            _refuse_reuse(pipeline, item)
        except (BadInput, OSError) as error:
            journal.fail(item, error)
            continue
        if ranges and (finding := held_by(sighting, ranges)):
            held.append((item, finding))
            continue
        is_copy = delivery.path != sighting.path and (
            delivery.state == "COMMITTED" or delivery.content_hash in verified
        )
        journal.conclude(item, "duplicate" if is_copy else "verified")
        run.result.duplicates += is_copy
        verified.add(delivery.content_hash)
        passed.append(item)
        if ranges:
            ranges.add(sighting)
    journal.hold(held)
    with run.writing() as books:
        journal.save_sightings(books, [item.sighting for item in passed])
        repaired = [item.delivery for item in passed if item.delivery.error_message]
        for delivery in repaired:
            delivery.error_message, delivery.retryable = None, False
        books.deliveries.save(repaired, "error_message", "retryable")


def _refuse_reuse(pipeline: Pipeline, item: Item) -> None:
    last = next((s for s in reversed(item.earlier) if s.outcome in _SOUND), None)
    if pipeline.on_reused_name == "fail" and last and last.content_hash != item.sighting.content_hash:
        cause = f"other bytes were verified under this name ({last.content_hash}), and on_reused_name is fail"
        raise BadInput("name_reused", f"{item.sighting.path}: {cause}")


def _records(pipeline: Pipeline, contents: Contents, sighting: Sighting) -> int | None:
    """Reads the file if its columns are declared, or if its sidecar gives a number of records."""
    declared = bool(pipeline.format and pipeline.columns)
    if not declared and sighting.provenance.record_count is None and sighting.provenance.output_rows is None:
        return None
    from filedge_dagster.ingest.counting import count_file

    with contents.stream(sighting.path, sighting.content_hash) as witness:
        records = count_file(sighting.path, witness.file, pipeline if declared else None, pipeline.limits)
        witness.confirm()
    if records is None:
        cause = "its records cannot be counted; declare format and columns"
        sighting.findings = [*sighting.findings, Finding.warning("cannot_verify", sighting.path, cause)]
    return records
