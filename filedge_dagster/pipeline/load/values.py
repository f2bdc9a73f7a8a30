"""Reads the values that a delivery has as a whole: those from its path and from its header record."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import BinaryIO

from filedge_dagster import readers
from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.identity import Values, path_values
from filedge_dagster.pipeline.load.failures import read_failure
from filedge_dagster.pipeline.plan.facts import Facts, ReadFailure
from filedge_dagster.storage.content import Contents


class DeliveryValues:
    """Reads each file's header once, however many rounds a load takes."""

    def __init__(self, pipeline: Pipeline, contents: Contents) -> None:
        self._pipeline = pipeline
        self._contents = contents
        self._replace_by = [pipeline.column_named(name, "replace_by").dest for name in pipeline.replace_by]
        self._read: dict[int, Values | ReadFailure] = {}

    def add_to(self, facts: Facts, applied: Collection[int]) -> None:
        """Adds the values of the arrivals. Those that are `applied` have theirs in their markers."""
        if not self._pipeline.delivery_columns:
            return
        unread = [s for s in facts.arrivals if s.id not in applied and s.id not in self._read]
        self._read.update(
            zip(
                (s.id for s in unread),
                self._contents.each(lambda s: self._values(s, facts.is_accepted(s)), unread),
                strict=True,
            )
        )
        values, unplaced = {}, {}
        for sighting in facts.arrivals:
            found = (
                facts.markers[sighting.delivery_id].column_values
                if sighting.id in applied
                else self._read[sighting.id]
            )
            if isinstance(found, ReadFailure):
                unplaced[sighting.id] = found
            elif found is not None and sighting.path not in facts.origins:
                values[sighting.id] = found
        facts.column_values, facts.unplaced = values, unplaced
        facts.scopes = {id_: self._scope(found) for id_, found in values.items() if self._replace_by}

    def described(
        self, markers: Mapping[str, Marker], files: Mapping[str, Sequence[Sighting]]
    ) -> list[Marker]:
        """Returns the markers whose values or scope differ under the present config, as they should be."""
        in_paths, changed = path_values(self._pipeline, (m.path for m in markers.values())), []
        headers = {column.dest for column in self._pipeline.columns_from("header")}
        found: dict[str, Values] = {}
        for id_, marker in sorted(markers.items(), key=lambda item: bool(item[1].container)):
            values = {name: text for name, text in (marker.column_values or {}).items() if name in headers}
            if values.keys() != headers and (file := next(iter(files.get(id_, ())), None)):
                values = read if isinstance(read := self._values(file, marker.accepted), dict) else values
            values = found[id_] = found.get(marker.container or "") or values | in_paths.get(marker.path, {})
            scope = self._scope(values) if self._replace_by and values else ""
            described = marker._replace(column_values=values or None, scope=scope)
            if not marker.origin and described != marker:
                changed.append(described)
        return changed

    def _scope(self, values: Values) -> str:
        return json.dumps([values.get(dest) for dest in self._replace_by])

    def _values(self, sighting: Sighting, is_accepted: bool) -> Values | ReadFailure:
        try:
            if sighting.path_values is None:
                (outcome,) = readers.path_values(self._pipeline, [sighting.path])
                if isinstance(outcome, BadInput):
                    raise outcome
            headers = self._headers(sighting, is_accepted) if self._pipeline.columns_from("header") else [{}]
        except (BadInput, OSError) as error:
            return read_failure(sighting, error, self._contents.folder)
        common = {
            name: text for name, text in headers[0].items() if all(h.get(name) == text for h in headers)
        }
        if differing := [d for d in self._replace_by if len({header.get(d) for header in headers}) > 1]:
            cause = (
                f"the headers of its members differ in {differing[0]!r}, so it has no one place under "
                "replace_by. Have each sent in a file of its own"
            )
            return ReadFailure(Finding.error("members_differ", sighting.path, cause))
        return (sighting.path_values or {}) | common

    def _headers(self, sighting: Sighting, is_accepted: bool) -> list[Values]:
        def header(content: BinaryIO, member: str | None = None) -> Values:
            file = readers.SourceFile(sighting.path, sighting.content_hash, content, is_accepted, member)
            return readers.header_values(self._pipeline, file)

        if not sighting.members:
            with self._contents.stream(sighting.path, sighting.content_hash) as stream:
                return [header(stream.file)]
        with self._contents.open_members(sighting, [member.name for member in sighting.members]) as members:
            return [header(content, member.name) for member, content in members]
