"""Finds loaded files in the archive again, after the audit that knew where they are was lost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from filedge_dagster.audit.records import Notice, Outcome, Sighting, Topic, now
from filedge_dagster.audit.state import StateRecord
from filedge_dagster.config.archive import AfterLoad
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.redact import redact_url
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.sighter import Sighter
from filedge_dagster.pipeline.identity import path_values
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.archive import list_by_prefix
from filedge_dagster.storage.content import Contents
from filedge_dagster.storage.scan import sort_listing


@dataclass(frozen=True)
class KnownArchive(StateRecord):
    """The archive that has been searched for files which the audit did not know to be there."""

    kind = "known_archive"

    location: str = ""


def search_before_load(context: RunContext, pipeline: Pipeline) -> None:
    """Searches as soon as the markers are known, so that the same run or repair can read from the archive."""
    if pipeline.after_load:
        with suppress(Unavailable, ConfigError, BadInput, OSError):  # The move tries again, and reports it.
            search_once(context, pipeline, pipeline.after_load)


def search_once(context: RunContext, pipeline: Pipeline, settings: AfterLoad) -> None:
    """Records the archived files that the table's markers name. Any other file there is never loaded."""
    location = redact_url(settings.move_to)
    if not pipeline.dest_table or not context.owns(""):
        return
    with context.reading() as session:
        if session.state.get(KnownArchive).location == location:
            return
        markers = session.markers.all()
        seen = session.sightings.of(markers)
    by_path = defaultdict(list)
    for marker in markers.values():
        for path in {marker.path, *marker.names}:
            by_path[path].append(marker)
    known = {(id_, sighting.path) for id_, sightings in seen.items() for sighting in sightings}
    try:
        listings = list_by_prefix(open_folder(settings.move_to, settings.storage_options))
    except Unavailable:
        return  # It may not exist before the first move, which reports any real fault.
    found, strangers = list[Sighting](), list[str]()
    for prefix, listing in listings.items():
        look = sort_listing(listing, pipeline.file_pattern, pipeline)
        strangers += [prefix + path for path in look.paths if path not in by_path and look.files[path].size]
        wanted = {
            path: absent
            for path in look.paths
            if (
                absent := [
                    marker for marker in by_path.get(path, ()) if (marker.delivery_id, path) not in known
                ]
            )
        }
        folder = open_folder(f"{settings.move_to}/{prefix}", settings.storage_options)
        found += _identify(Sighter(pipeline, Contents(folder, pipeline), look, now()), prefix, wanted)
    values = path_values(pipeline, (sighting.path for sighting in found))
    for sighting in found:
        sighting.path_values = values.get(sighting.path)
    with context.writing() as session:
        session.sightings.add(found)
        session.state.put(KnownArchive(location))
        context.report(session, Topic.ARCHIVE, _not_loaded(location, strangers), ["strangers"])


def _identify(sighter: Sighter, prefix: str, wanted: Mapping[str, list[Marker]]) -> Iterator[Sighting]:
    for path, markers in wanted.items():
        with suppress(BadInput, OSError):
            sighting = sighter.sight(path)
            for marker in markers:
                if marker.payload_hash in (sighting.payload_hash, sighting.content_hash):
                    # Its companions were checked when it loaded, and a shared one may now be another day's.
                    held = tuple(
                        claim for claim in StoredClaims.from_json(sighting.claims).stated if claim.holds
                    )
                    sighting.claims, sighting.findings = StoredClaims(held).as_json(), []
                    sighting.delivery_id, sighting.arrived_at = marker.delivery_id, marker.arrived_at
                    sighting.present, sighting.archive_path = False, prefix + path
                    sighting.outcome = Outcome.LOADED
                    yield sighting
                    break


def _not_loaded(location: str, strangers: list[str]) -> list[Notice]:
    message = (
        f"it holds {len(strangers):,} data files that the table does not know, "
        f"such as {min(strangers, default='')}. "
        "To load them, copy them to the landing folder. Otherwise acknowledge this"
    )
    return (
        [Notice(Finding.warning("archive_not_loaded", location, message), "strangers")] if strangers else []
    )
