"""Reads a run's rows for loading."""

from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.columns import schema_changes
from filedge_dagster.manifests.rivet.decoding import DECODERS, PartDecoder
from filedge_dagster.manifests.rivet.parts import OpenPart, open_part, open_parts
from filedge_dagster.manifests.rivet.runs import RivetRun
from filedge_dagster.manifests.rivet.schemas import describe, source_columns


class RunRows:
    """The rows of the parts that a manifest lists as committed, in its order."""

    schema: pa.Schema | None
    """None for a run with no parts. Every field is nullable; UUID and JSON are Arrow's extension types."""

    def __init__(self, folder: Folder, run: RivetRun, limits: Limits) -> None:
        self._folder, self._run, self._limits = folder, run, limits
        self.schema = None
        if parts := run.manifest.committed_parts:
            first = open_part(folder, run, parts[0])
            with closing(first.source):
                self.schema = self._decoder(first).schema

    def batches(self) -> Iterator[pa.Table]:
        """Tables of bounded size, made only of bytes that match the manifest's hashes.

        Raises `BadInput` at a part that does not match, so commit nothing before the end.
        """
        with closing(open_parts(self._folder, self._run, self._run.manifest.committed_parts)) as parts:
            for _, opened in parts:
                if isinstance(opened, BadInput):
                    raise opened
                assert self.schema is not None
                decoder = self._decoder(opened)
                require_same_columns(self.schema, decoder.schema, opened.location)
                for table in decoder.tables():
                    yield table.select(self.schema.names).cast(self.schema)

    def _decoder(self, opened: OpenPart) -> PartDecoder:
        if (name := self._run.manifest.format) not in DECODERS:
            raise BadInput("part_unreadable", f"{opened.location}: the format {name!r:.40} is unknown")
        return DECODERS[name](opened, self._limits)


def run_schema(folder: Folder, run: RivetRun) -> list[tuple[str, str]] | None:
    """The names and types of the source's columns; None if the run has no part, or its first is damaged."""
    try:
        schema = RunRows(folder, run, Limits()).schema
    except BadInput:
        return None
    return None if schema is None else describe(source_columns(schema, run.manifest))


def require_same_columns(first: pa.Schema, other: pa.Schema, location: str) -> None:
    if first != other and (changes := schema_changes(describe(first), describe(other))):
        cause = f"its columns differ from those of the run's first part: {'; '.join(changes):.500}"
        raise BadInput("schema_fingerprint_mismatch", f"{location}: {cause}")
