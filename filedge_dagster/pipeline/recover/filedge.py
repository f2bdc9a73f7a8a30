"""Imports the history that Filedge left, once, so that nothing it loaded is loaded again."""

import posixpath
from collections.abc import Mapping

from filedge_dagster.audit import filedge
from filedge_dagster.audit.filedge import LegacyRecord
from filedge_dagster.audit.records import State
from filedge_dagster.audit.state import Progress
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.actions import superseded
from filedge_dagster.storage.scan import matcher


def import_filedge_history(
    context: RunContext, pipeline: Pipeline, rows: Mapping[str, int]
) -> dict[str, Marker]:
    """Copies this pipeline's records into our tables, and returns the markers that they call for.

    `rows` counts the destination's rows by content hash.
    """
    with context.writing() as session:
        if session.state.get(Progress).filedge_imported:
            return session.markers.all()  # Another share got here first.
        session.state.update(Progress, filedge_imported=True)
        records = _of_this_pipeline(filedge.records(session.connection), pipeline, rows)
        ids = [record.delivery.delivery_id for record in records]
        known, seen, marked = session.deliveries.get(ids), session.sightings.of(ids), session.markers.get(ids)
        # A file that Filedge failed, and that is registered, is simply tried.
        records = [
            record
            for record, id_ in zip(records, ids, strict=True)
            if id_ not in marked and (record.delivery.state is State.COMMITTED or id_ not in known)
        ]
        for _, delivery, sighting in records:
            # Filedge kept the name alone, without its sub-folder.
            there = next(
                (s for s in seen[delivery.delivery_id] if f"/{s.path}".endswith(f"/{sighting.path}")),
                sighting,
            )
            delivery.path = sighting.path = there.path
            delivery.size, delivery.dest_table = there.size, pipeline.dest_table
        markers = _markers([r for r in records if r.delivery.state is State.COMMITTED], pipeline, rows)
        writer = context.writer(session)
        writer.import_deliveries([record.delivery for record in records])
        writer.record(pipeline.dest_table, markers.values())
        writer.add_recovered([record.sighting for record in records])
        context.result.new_files -= min(context.result.new_files, len(known.keys() & markers))
    return markers


def _markers(committed: list[LegacyRecord], pipeline: Pipeline, rows: Mapping[str, int]) -> dict[str, Marker]:
    """Rows that are absent while others are there were taken out on purpose, and stay out."""
    ids, snapshots = [record.delivery.delivery_id for record in committed], pipeline.write_mode == "truncate"
    live = set(ids) if pipeline.by_key else rows.keys() & ids or set(ids[-1:] if snapshots else ids)
    last_at = {record.delivery.path: record.delivery.delivery_id for record in committed}
    markers = {}
    # Below zero, so that any marker that is already in the destination counts as later news.
    for order, (_, delivery, sighting) in enumerate(committed, -len(committed)):
        id_ = delivery.delivery_id
        marker = Marker(
            *(id_, id_, delivery.path, delivery.size, delivery.updated_at, delivery.row_count or 0),
            sequence=order,
            load_order=order,
            event_time=sighting.provenance.event_time,
            names=(delivery.path,) if last_at[delivery.path] == id_ else (),
            quarantined_rows=delivery.quarantined_row_count,
            quarantine_path=delivery.quarantine_path,
            range_claim=sighting.provenance.range_claim(),
        )
        is_live = id_ in live or not (marker.rows or snapshots)
        markers[id_] = marker if is_live else superseded(marker, Cause.OUTDATED)
    return markers


def _of_this_pipeline(
    records: list[LegacyRecord], pipeline: Pipeline, rows: Mapping[str, int]
) -> list[LegacyRecord]:
    """Filedge records no table, so this goes by the rows that ours holds, and by the folder."""
    folders = {record.folder for record in records if record.delivery.content_hash in rows}
    for folder in {record.folder for record in records}:
        typed = posixpath.normpath(folder or ".").removeprefix("/").replace("../", "")
        if not folder or typed == "." or posixpath.normpath(f"/{pipeline.dir}").endswith(f"/{typed}"):
            folders.add(folder)
    wanted = matcher(pipeline.file_pattern.rpartition("/")[2])
    return [
        record
        for record in records
        if record.delivery.content_hash in rows or (record.folder in folders and wanted(record.delivery.path))
    ]
