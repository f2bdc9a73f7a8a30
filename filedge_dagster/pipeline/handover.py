"""Verifies a pipeline's files without loading them, and hands them to the user's own code."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from filedge_dagster.audit.queries import best_provenance
from filedge_dagster.audit.records import Delivery, Notice, Outcome, Sighting, State, Topic
from filedge_dagster.audit.state import Handover
from filedge_dagster.audit.writer import Failure
from filedge_dagster.completeness.chains import overlap_finding
from filedge_dagster.completeness.gaps import nearby_ranges
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.paths import natural_order
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.failures import read_failure
from filedge_dagster.pipeline.measure import check_rows, is_declared, measure
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.claims import obstacle, unexpected_count
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.stated import has_open_claims
from filedge_dagster.pipeline.refusals import record_failures
from filedge_dagster.storage.content import Contents

_SOUND = (Outcome.VERIFIED, Outcome.DUPLICATE)


@dataclass(frozen=True)
class LandedFile:
    """A verified file. It is handed over in every run until it is acknowledged or rejected."""

    path: str
    """Relative to the pipeline's `dir`."""
    url: str
    content_hash: str
    size: int
    source_manifest: dict[str, Any] | None
    """The sidecar's fields, as `lineage --json` gives them."""
    _sighting: Sighting = field(repr=False, compare=False)
    _context: RunContext = field(repr=False, compare=False)
    _contents: Contents = field(repr=False, compare=False)

    def open(self) -> BinaryIO:
        """Returns a private copy of the bytes that were verified, decrypted if the pipeline has `pgp`.

        Raises `FiledgeError` if the file has changed.
        """
        if self.path.endswith("/"):
            raise ConfigError("invalid_call", f"{self.path} is a folder. Read its files with members()")
        return self._contents.copy(self.path, self.content_hash)

    def members(self) -> Iterator[tuple[str, BinaryIO]]:
        """Yields the name and the clear bytes of each data file in an archive or folder, and else nothing.

        Read each before taking the next, which raises `FiledgeError` if it was not the one that was verified.
        """
        if names := [member.name for member in self._sighting.members or ()]:
            with self._contents.open_members(self._sighting, names) as members:
                yield from ((member.name, stream) for member, stream in members)

    def acknowledge(self, rows: int | None = None) -> None:
        """Records that the file has been dealt with, so that it is not handed over again."""
        with self._context.writing() as session:
            if self._context.dest_table:  # Only the table's load may change the delivery's state.
                session.state.put(Handover(), self._sighting.delivery_id)
            else:
                self._context.writer(session).acknowledge(self._sighting.delivery_id, self.path, rows)

    def reject(self, reason: str) -> None:
        """Fails the file with `file_rejected`, which is alerted. It is not handed over again as it is."""
        context, finding = self._context, Finding.error("file_rejected", self.path, str(reason)[:1000])
        with context.writing() as session:
            sightings = session.sightings.of([self._sighting.delivery_id])[self._sighting.delivery_id]
            if context.dest_table:  # The table keeps its rows, so this is a finding.
                session.state.put(Handover(), self._sighting.delivery_id)
                notice = Notice(finding, self.path, self._sighting.provenance)
                context.report(session, Topic.HANDOVER, [notice], [self.path])
            else:
                delivery = session.deliveries.get([self._sighting.delivery_id])[self._sighting.delivery_id]
                context.writer(session).refuse(sightings, {})
                record_failures(context, session, [Failure(delivery, finding, self._sighting)])


def pending_files(context: RunContext, pipeline: Pipeline, contents: Contents) -> list[LandedFile]:
    """Returns the verified files that are not acknowledged, in natural order, one for each delivery."""
    found = _beside_table(context, pipeline, contents) if pipeline.dest_table else _awaiting_consumer(context)
    files = []
    for delivery, sightings in found:
        if sightings:
            first, manifest = sightings[0], best_provenance(delivery, sightings).as_json()
            shown = (
                first.path,
                contents.folder_of(first.path, first.content_hash).locate(first.path),
                first.content_hash,
                first.size or 0,
            )
            files.append(LandedFile(*shown, manifest, first, context, contents))
    return sorted(files, key=lambda file: natural_order(file.path))


def _awaiting_consumer(context: RunContext) -> list[tuple[Delivery, list[Sighting]]]:
    """Returns the pending deliveries of a pipeline without a table, each with its verified sightings."""
    with context.reading() as session:
        waiting = [delivery for delivery in session.deliveries.unfinished(State.PENDING) if not delivery.held]
        seen = session.sightings.of([delivery.delivery_id for delivery in waiting])
    return [(d, [s for s in seen[d.delivery_id] if s.outcome in _SOUND]) for d in waiting]


def _beside_table(
    context: RunContext, pipeline: Pipeline, contents: Contents
) -> list[tuple[Delivery, list[Sighting]]]:
    """Returns the unacknowledged deliveries of a pipeline with a table, each with its good sightings.

    The table's step may run before or after the user's, so files that it has not reached are checked here.
    """
    with context.reading() as session:
        ids = session.sightings.available_ids() - session.state.all(Handover).keys()
        deliveries, seen = session.deliveries.get(ids), session.sightings.of(ids)
    unchecked = [s for sightings in seen.values() for s in sightings if s.outcome is None]
    facts = Facts(unchecked, accepted={id_ for id_, delivery in deliveries.items() if delivery.accepted})
    refused = {refusal.sighting.id for refusal in verify_files(context, pipeline, contents, facts)}
    good = None, Outcome.LOADED, Outcome.DUPLICATE
    return [
        (delivery, [s for s in seen[id_] if s.outcome in good and s.id not in refused])
        for id_, delivery in deliveries.items()
        if not delivery.retracted
    ]


def verify_files(context: RunContext, pipeline: Pipeline, contents: Contents, facts: Facts) -> list[Refusal]:
    """Refuses each file whose claims do not hold, and holds those that `on_overlap` keeps out."""
    with context.reading() as session:
        ranges = nearby_ranges(session, facts.arrivals if pipeline.holds_overlaps else ())
        paths = [sighting.path for sighting in facts.arrivals if pipeline.on_reused_name == "fail"]
        last = {s.path: s for s in session.sightings.ever_at(paths) if s.outcome in _SOUND}
    refusals = []
    for sighting in facts.arrivals:
        is_accepted = facts.is_accepted(sighting)
        refusal = obstacle(sighting, facts, pipeline) or _check_records(
            sighting, pipeline, contents, is_accepted
        )
        if not (refusal or is_accepted):
            if (earlier := last.get(sighting.path)) and earlier.delivery_id != sighting.delivery_id:
                cause = (
                    f"other bytes were verified under this name ({earlier.content_hash}), "
                    "and on_reused_name is fail"
                )
                refusal = Refusal(sighting, Finding.error("name_reused", sighting.path, cause))
            elif pipeline.holds_overlaps and (overlap := overlap_finding(sighting, ranges)):
                refusal = Refusal(sighting, overlap, held=True)
        if refusal:
            refusals.append(refusal)
        elif not sighting.problem:
            ranges.add(sighting)
    return refusals


def _check_records(
    sighting: Sighting, pipeline: Pipeline, contents: Contents, is_accepted: bool
) -> Refusal | None:
    """Reads the file if its columns are declared, anything is claimed of its rows, or it did not decrypt."""
    claims = sighting.provenance
    bounds = claims.record_count, claims.output_rows, pipeline.expect_rows.min, pipeline.expect_rows.max
    is_undecrypted = pipeline.pgp is not None and sighting.fingerprint is None
    is_bounded = any(bound is not None for bound in bounds)
    if not (is_declared(pipeline) or is_bounded or has_open_claims(sighting) or is_undecrypted):
        return None
    try:
        report = measure(sighting, pipeline, contents, accepted=is_accepted)
    except (BadInput, OSError) as error:
        return Refusal.after(sighting, read_failure(sighting, error, contents.folder))
    finding = check_rows(sighting, pipeline, report, sighting.path)
    if report and not finding:
        finding = unexpected_count(sighting, pipeline, report.rows + report.quarantined_rows)
    return Refusal(sighting, finding) if finding and not is_accepted else None
