"""Finds the file, the line and the manifest that rows of a table came from."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from filedge_dagster.audit.queries import best_provenance
from filedge_dagster.config.columns import Column
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.config.rivet import Rivet, column_key
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.row_keys import ANY_HASH, RowKey
from filedge_dagster.core.settings import suggest
from filedge_dagster.destinations.contract import HASH_COLUMN, DestinationTable
from filedge_dagster.destinations.names import likeness
from filedge_dagster.destinations.schema.row_filters import is_parsable, parsed
from filedge_dagster.operations.evidence.digests import scratch_database, stored_rows
from filedge_dagster.operations.evidence.lines import LINE, MEMBER, LineSearch, Place
from filedge_dagster.operations.evidence.originals import Originals
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.load.files import FileSource
from filedge_dagster.pipeline.load.gather import add_related_markers
from filedge_dagster.pipeline.row_keys import row_keys
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.readers.protect import ColumnProtector

Where = tuple[tuple[str, str], ...]
_KEYS = (
    *("content_hash", "path", "member", "line", "source_manifest", "committed_at"),
    *("delivery_id", "column_values", "archive_path"),
)


class Trace(NamedTuple):
    rows: list[dict[str, Any]]
    is_cut: bool
    """Whether more rows match than were asked for."""


def trace(runner: Runner, where: Mapping[str, str], limit: int) -> Trace:
    """Explains the rows whose columns have these values. Raises `ConfigError` for a bad name or value."""
    context = runner.context
    with context.locked(), runner.open_table() as target:
        table = target.table
        wanted = _conditions(context.entry, table, where)
        hashes = _first_rows(table, RowKey(ANY_HASH, wanted), [HASH_COLUMN], limit + 1)
        found = hashes[HASH_COLUMN].to_pylist() if hashes else []
        markers, owners = _markers(context, {content_hash for content_hash in found[:limit] if content_hash})
        names = [column.name for column in table.columns() or ()]
        matches = {}
        for marker, key in zip(owners, row_keys(owners, ()), strict=True):
            if rows := _first_rows(table, key._replace(values=key.values + wanted), names, limit):
                matches[marker.delivery_id] = rows
        places = _places(runner, markers, matches, [name for name, _ in wanted])
    described = list(_describe(context, markers, places))
    known = {marker.content_hash for marker in owners}
    strays = [content_hash for content_hash in found[:limit] if content_hash not in known]
    described += [dict.fromkeys(_KEYS) | {"content_hash": content_hash} for content_hash in strays]
    return Trace(described[:limit], len(found) > limit)


def _conditions(entry: Entry, table: DestinationTable, where: Mapping[str, str]) -> Where:
    """Returns each condition with the column's stored name, and the value as it is stored."""
    columns = {likeness(column.name): column for column in table.columns() or ()}
    key = column_key if isinstance(entry, Rivet) else likeness
    declared = {key(c.dest): c for c in entry.columns} if isinstance(entry, Pipeline | Rivet) else {}
    conditions = []
    for name, text in where.items() if columns else ():
        if not (column := columns.get(likeness(name))):
            known = [column.name for column in columns.values()]
            raise ConfigError("invalid_call", f"{table.name} has no column {name!r}. {suggest(name, known)}")
        if (setting := declared.get(key(name))) and setting.encrypt:
            raise ConfigError(
                "invalid_call", f"{name} is encrypted, so it cannot be searched. Give another column"
            )
        if setting and setting.hash:
            text = ColumnProtector(setting).protect(text, text)
        sample = _first_rows(table, RowKey(ANY_HASH), [column.name], 1)
        if (
            sample
            and is_parsable(kind := sample.schema.types[0])
            and parsed(pa.array([text]), kind).null_count
        ):
            cause = f"{name} has the type {column.type}, and the value given is not of it"
            raise ConfigError("invalid_call", f"{cause}. Write numbers as 1234.5, and dates as 2026-05-25")
        conditions.append((column.name, text))
    return tuple(conditions)


def _first_rows(table: DestinationTable, key: RowKey, names: Sequence[str], limit: int) -> pa.Table | None:
    batches: list[pa.Table] = []
    with closing(stored_rows(table, key, names)) as scan:
        for batch in scan:
            batches.append(batch)
            if sum(map(len, batches)) >= limit:
                break
    return pa.concat_tables(batches).slice(0, limit) if batches else None


def _markers(context: RunContext, hashes: set[str]) -> tuple[dict[str, Marker], list[Marker]]:
    """Returns the markers that bear on rows with these hashes, and among them those whose rows have one."""
    with context.reading() as session:
        deliveries = session.deliveries.by_content_hash(hashes).values()
        ids = hashes.union(delivery.delivery_id for delivery in deliveries if delivery)
        markers = session.markers.get(ids) | session.markers.with_row_hashes(hashes)
        owners = [
            marker for marker in markers.values() if marker.content_hash in hashes and not marker.members
        ]
        markers |= session.markers.get({marker.container for marker in owners if marker.container})
        add_related_markers(session, markers)
    return markers, sorted(owners, key=lambda marker: marker.load_order)


def _places(
    runner: Runner, markers: Mapping[str, Marker], matches: Mapping[str, pa.Table], searched: list[str]
) -> dict[str, list[Place]]:
    """Returns the place of each matching row in its file. Rivet's runs have no lines."""
    places = {id_: [Place()] * len(rows) for id_, rows in matches.items()}
    if not isinstance(format := runner.format, FileFormat) or not matches:
        return places
    located = (
        Column.model_validate(
            {"source": source, "dest": dest, "from": "file", "type": kind, "required": False}
        )
        for source, dest, kind in (("line", LINE, "integer"), ("member", MEMBER, "string"))
    )
    pipeline = format.entry.model_copy(update={"columns": (*format.entry.columns, *located)})
    source = FileSource(runner.context, pipeline, format.contents, dry_run=True)
    unequal = [
        column.dest for column in pipeline.columns if column.encrypt or column.origin in ("file", "manifest")
    ]
    searches: dict[str, LineSearch] = {}

    def restart(ids: Sequence[str]) -> None:
        for id_ in ids:
            searches.pop(id_, None)

    with scratch_database() as database:
        for batch, counts in Originals(runner.context, source, markers).read(matches, restart):
            for (marker, count), end in zip(counts, accumulate(count for _, count in counts), strict=True):
                if (id_ := marker.delivery_id) not in searches:
                    searches[id_] = LineSearch(database, matches[id_], batch.schema, searched, unequal)
                searches[id_].add(batch.slice(end - count, count))
    return places | {id_: search.places() for id_, search in searches.items()}


def _describe(
    context: RunContext, markers: Mapping[str, Marker], places: Mapping[str, list[Place]]
) -> Iterator[dict[str, Any]]:
    landed = {id_: markers[id_].container or id_ for id_ in places}
    with context.reading() as session:
        deliveries = session.deliveries.get({*landed.values()})
        seen = session.sightings.of(deliveries, only_present=False)
    for id_, own in places.items():
        marker, sightings = markers[landed[id_]], seen[landed[id_]]
        delivery = deliveries.get(marker.delivery_id)
        file = next((s for s in reversed(sightings) if s.path == marker.path), None)
        shared = {
            "content_hash": file.content_hash if file else marker.content_hash,
            "path": marker.path or None,
            "source_manifest": best_provenance(delivery, sightings).as_json() if delivery else None,
            "committed_at": markers[id_].committed_at,
            "delivery_id": marker.delivery_id,
            "column_values": markers[id_].column_values,
            "archive_path": file and file.archive_path,
        }
        yield from (dict.fromkeys(_KEYS) | shared | place._asdict() for place in own)
