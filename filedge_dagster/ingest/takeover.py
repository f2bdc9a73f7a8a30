"""Takes over the history that Filedge left, so that nothing it loaded is loaded again."""

import posixpath
from collections.abc import Mapping

from filedge_dagster.audit import filedge
from filedge_dagster.audit.records import Event
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.ingest.run import Run
from filedge_dagster.storage.scan import matcher


def take_over_from_filedge(run: Run, pipeline: Pipeline, rows: Mapping[str, int]) -> None:
    """Copy this pipeline's records into our tables. `rows` counts the destination's rows by hash."""
    with run.writing() as books:
        heirlooms = _of_this_pipeline(filedge.records(books.connection), pipeline, rows)
        hashes = [heirloom.delivery.content_hash for heirloom in heirlooms]
        known, seen = books.deliveries.get(hashes), books.sightings.of(hashes)
        committed = [h.delivery.content_hash for h in heirlooms if h.delivery.state == "COMMITTED"]
        live = _live(committed, pipeline, rows)
        taken = []
        # Below zero, so that any marker that is already in the destination counts as later news.
        for sequence, heirloom in enumerate(heirlooms, -len(heirlooms)):
            _, delivery, sighting = heirloom
            ours, sightings = known.get(delivery.content_hash), seen[delivery.content_hash]
            copied = any(s.signature == filedge.TABLE for s in sightings)
            if (ours and ours.sequence is not None) or (copied and delivery.state == "FAILED"):
                continue
            sighting.signature, delivery.dest_table = filedge.TABLE, pipeline.dest_table
            # Filedge kept the name alone, without its sub-folder.
            sighting.path = next(
                (s.path for s in sightings if s.path.endswith(f"/{sighting.path}")), sighting.path
            )
            delivery.path, delivery.size = sighting.path, ours.size if ours else None
            if delivery.state == "COMMITTED":
                delivery.sequence, delivery.event_time = sequence, sighting.provenance.event_time
                is_live = delivery.content_hash in live or (
                    not delivery.row_count and not _snapshots(pipeline)
                )
                delivery.disposition = "live" if is_live else "superseded"
                books.sightings.not_resent(sightings)
            elif ours:
                delivery.state = ours.state
            taken.append(heirloom)
        books.deliveries.add([h.delivery for h in taken if h.delivery.content_hash not in known])
        books.deliveries.save([h.delivery for h in taken if h.delivery.content_hash in known])
        books.sightings.add([heirloom.sighting for heirloom in taken])
        events = (
            Event(d.content_hash, "imported", d.path, d.error_message or "from Filedge") for _, d, _ in taken
        )
        books.deliveries.note(events, run.run_id)
        run.result.new_files -= min(
            run.result.new_files, sum(h.delivery.content_hash in known for h in taken)
        )


def _of_this_pipeline(
    heirlooms: list[filedge.Heirloom], pipeline: Pipeline, rows: Mapping[str, int]
) -> list[filedge.Heirloom]:
    """Filedge records no table, so go by the rows that ours holds, and by the folder."""
    folders = {h.folder for h in heirlooms if h.delivery.content_hash in rows}
    for folder in {heirloom.folder for heirloom in heirlooms}:
        typed = posixpath.normpath(folder or ".").removeprefix("/").replace("../", "")
        if not folder or typed == "." or posixpath.normpath(f"/{pipeline.dir}").endswith(f"/{typed}"):
            folders.add(folder)
    wanted = matcher(pipeline.file_pattern.rpartition("/")[2])
    return [
        heirloom
        for heirloom in heirlooms
        if heirloom.delivery.content_hash in rows
        or (heirloom.folder in folders and wanted(heirloom.delivery.path))
    ]


def _live(committed: list[str], pipeline: Pipeline, rows: Mapping[str, int]) -> set[str]:
    """Rows that are absent while others are there were taken out on purpose, and stay out."""
    if pipeline.write_mode == "cdc":
        return set(committed)
    return rows.keys() & committed or set(committed[-1:] if _snapshots(pipeline) else committed)


def _snapshots(pipeline: Pipeline) -> bool:
    return pipeline.write_mode == "truncate"
