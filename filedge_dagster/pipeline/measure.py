"""Reads a delivery without loading it, to compare its rows with what is claimed about them."""

from contextlib import suppress
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.members import distinct
from filedge_dagster.pipeline.plan.claims import false_claim
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.stated import check_stated, has_open_claims
from filedge_dagster.storage.content import Contents

if TYPE_CHECKING:
    from filedge_dagster.readers import ReadReport, SourceFile


def is_declared(pipeline: Pipeline) -> bool:
    """Whether the settings say enough to read a file with them."""
    return pipeline.has_format and bool(pipeline.columns)


def measure(
    sighting: Sighting, pipeline: Pipeline, contents: Contents, *, accepted: bool = False
) -> "ReadReport | None":
    """Reads a delivery, and checks every value if columns are declared. None if its format cannot be told.

    Raises `BadInput` or `OSError`.
    """
    from filedge_dagster.readers import SourceFile
    from filedge_dagster.readers.reports import added_up

    source = SourceFile(sighting.path, sighting.content_hash, b"", accepted, provenance=sighting.provenance)
    source = source._replace(totals=pipeline.control_totals, count_lines=pipeline.control_counts_lines)
    if sighting.members is None:
        with contents.stream(sighting.path, sighting.content_hash) as stream:
            report = _read(source._replace(content=stream.file), pipeline)
            stream.confirm()
        return report
    parts = []
    with contents.open_members(sighting, [member.name for member in distinct(sighting.members)]) as members:
        for member, content in members:
            if (report := _read(source._replace(content=content, member=member.name), pipeline)) is None:
                return None
            parts.append((member.name, report))
    return added_up(parts)


def check_rows(
    sighting: Sighting, pipeline: Pipeline, report: "ReadReport | None", where: str
) -> Finding | None:
    """Returns the first claim that a measurement contradicts. One that it cannot settle becomes a warning."""
    finding = false_claim(sighting, pipeline, report) if report else None
    if report is None or has_open_claims(sighting):
        what = "records" if report is None else "lines"
        cause = f"its {what} cannot be counted. Declare format and columns"
        sighting.findings = [*sighting.findings, Finding.warning("cannot_verify", where, cause)]
    return finding


def check_copies(facts: Facts, pipeline: Pipeline, contents: Contents) -> None:
    """Compares the control files of content that is loaded already, and so will not be read by a load.

    A false claim is added to its sighting's findings, where the planner sees it.
    """
    for sighting in facts.arrivals if pipeline.control_file else ():
        if (own := facts.own(sighting)) and not own.is_lost and has_open_claims(sighting):
            with suppress(BadInput, OSError):  # Its claims then show as not compared.
                report = measure(sighting, pipeline, contents, accepted=own.accepted)
                if report and (finding := check_stated(sighting, pipeline, report)):
                    sighting.findings = [finding, *sighting.findings]


def _read(source: "SourceFile", pipeline: Pipeline) -> "ReadReport | None":
    from filedge_dagster.readers import ReadAgain, Reader, ReadReport
    from filedge_dagster.readers.inference.detect import count_records

    if not is_declared(pipeline):
        records = count_records(source, pipeline.limits)
        return None if records is None else ReadReport(rows=records)
    stream = Reader(pipeline, dry_run=True).open(source)
    while True:
        with suppress(ReadAgain):
            for _ in stream.batches():
                pass
            return stream.report
