"""Reads a pipeline's files for the loader."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys
from filedge_dagster.ingest.files.plan import Planner, emptied
from filedge_dagster.ingest.files.sidecars import Policy
from filedge_dagster.ingest.ledger import Ledger
from filedge_dagster.ingest.loader import GROUP_BYTES
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Parcel, Slice, Step
from filedge_dagster.readers import CODE_COLUMN, CodeColumn, Reader, Reading, ReadReport, Source, Stream
from filedge_dagster.storage.content import Contents, Witness


class FileFeed:
    """Files that fit in memory are read there, many at once. Larger ones are streamed."""

    def __init__(self, run: Run, pipeline: Pipeline, ledger: Ledger, contents: Contents) -> None:
        self._contents = contents
        self._policy = Policy(pipeline, contents.folder)
        planner = Planner(run, pipeline, ledger, contents)
        self.order, self.plan = planner.order, planner.plan
        self.change_keys: ChangeKeys | None = None
        codes = None
        if pipeline.write_mode == "cdc" and (cdc := pipeline.cdc):
            dest = {column.source: column.dest for column in pipeline.columns}
            keys = tuple(dest.get(name, name) for name in cdc.keys)
            self.change_keys = ChangeKeys(keys, dest.get(cdc.sequence_by, cdc.sequence_by))
            self._deletes = list(map(str, cdc.operations.delete))
            codes = CodeColumn.of(cdc)
        self._reader = Reader(pipeline, codes=codes)
        self.schema = self._reader.schema

    def fetch(self, steps: Sequence[Step]) -> Sequence[Parcel | Exception]:
        outcomes: list[Parcel | Exception] = [Parcel(step) for step in steps]
        small = []
        for index, step in enumerate(steps):
            if step.action == "load" and (step.item.sighting.size or 0) > GROUP_BYTES:
                outcomes[index] = self._streamed(step, None)
            elif step.action == "load":
                small.append(index)
        sources = {}
        for index, source in zip(
            small, self._contents.each(self._read, [steps[i] for i in small]), strict=True
        ):
            if isinstance(source, Source):
                sources[index] = source
            else:
                outcomes[index] = source
        for index, reading in zip(sources, self._parse(list(sources.values())), strict=True):
            if isinstance(reading, Reading):
                outcomes[index] = self._whole(steps[index], reading)
            elif isinstance(reading, Exception):
                outcomes[index] = reading
            else:
                # It unpacks to too much. A group may hold more such files than a process can keep open.
                outcomes[index] = self._streamed(steps[index], sources[index])
        return outcomes

    def mark_changes(self, batch: pa.Table) -> pa.Table:
        import pyarrow.compute as pc

        deleted = pc.is_in(batch[CODE_COLUMN], pa.array(self._deletes, pa.string()))
        return batch.drop_columns([CODE_COLUMN]).append_column(DELETE_COLUMN, deleted)

    def _read(self, step: Step) -> Source | Exception:
        try:
            content = self._contents.read(step.path, step.content_hash, step.item.sighting.size or 0)
        except (OSError, FiledgeError) as error:
            return error
        return Source(step.path, step.content_hash, content)

    def _parse(self, sources: list[Source]) -> Sequence[object]:
        try:
            return self._reader.read_whole(sources)
        except Exception as error:  # noqa: BLE001 - Even a fault of ours must fail one file, not the run.
            if len(sources) == 1:
                return [error]
        return [*self._parse(sources[: len(sources) // 2]), *self._parse(sources[len(sources) // 2 :])]

    def _whole(self, step: Step, reading: Reading) -> Parcel | BadInput:
        try:
            self._accept(step, reading.report)
        except BadInput as error:
            return error
        schema = self.schema or _without_codes(reading.table.schema)
        return Parcel(step, schema if len(schema) else None, Slice(reading.table, reading.start))

    def _streamed(self, step: Step, source: Source | None) -> Parcel | Exception:
        """Streams from `source`, whose bytes are checked already, or else from the folder."""
        try:
            witness = None
            if source is None:
                witness = self._contents.stream(step.path, step.content_hash)
                source = Source(step.path, step.content_hash, witness.file)
            stream = self._reader.open(source)
            schema = self.schema or _without_codes(stream.schema)
        except Exception as error:  # noqa: BLE001 - As in `_parse`.
            return error
        return Parcel(step, schema, partial(self._rows, step, witness, stream))

    def _rows(self, step: Step, witness: Witness | None, stream: Stream) -> Iterator[pa.Table]:
        try:
            yield from stream.batches()
        except BadInput:
            if witness:
                witness.confirm()  # If the file has changed, that is the cause to report.
            raise
        if witness:
            witness.confirm()
        self._accept(step, stream.report)

    def _accept(self, step: Step, report: ReadReport) -> None:
        self._policy.enforce(step.item.sighting, report.rows + report.quarantined_rows)
        replaces = step.supersedes or step.removal == "everything"
        if replaces and (report.blank or (report.quarantined_rows and not report.rows)):
            raise emptied(step.path)
        step.report = report


def _without_codes(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field for field in schema if field.name != CODE_COLUMN)
