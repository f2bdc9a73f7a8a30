"""Plans and reads a pipeline's files for the loader."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.gather import FileFacts
from filedge_dagster.pipeline.load.source import LoadedRows, Slice
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal
from filedge_dagster.pipeline.plan.claims import confirm
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.files import plan_files
from filedge_dagster.readers import (
    CODE_COLUMN,
    CodeColumn,
    Reader,
    ReadReport,
    RowStream,
    SourceFile,
    WholeFile,
)
from filedge_dagster.storage.content import Contents, HashingStream

STREAM_BYTES = 32 << 20
"""Files up to this size are read in memory, many at once. Larger ones are streamed."""


class FileSource:
    def __init__(self, context: RunContext, pipeline: Pipeline, contents: Contents) -> None:
        self._context = context
        self._pipeline = pipeline
        self._contents = contents
        self._facts = FileFacts(context, pipeline, contents)
        self.change_keys: ChangeKeys | None = None
        self._codes = None
        if pipeline.write_mode == "cdc" and (cdc := pipeline.cdc):
            dest = {column.source: column.dest for column in pipeline.columns}
            keys = tuple(dest.get(name, name) for name in cdc.keys)
            self.change_keys = ChangeKeys(keys, dest.get(cdc.sequence_by, cdc.sequence_by))
            self._codes = CodeColumn.of(cdc)
        self._reader = Reader(pipeline, codes=self._codes)
        self.schema = self._reader.schema

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        facts = self._facts.gather(arrivals, reloading)
        if self.change_keys and facts.starts_with:
            from filedge_dagster.pipeline.load.cut_changes import report_cut_changes

            report_cut_changes(self._context, facts, self._contents, self._reader, self.change_keys)
        return facts

    def plan(self, facts: Facts) -> Plan:
        return plan_files(facts, self._pipeline)

    def confirm(self, commit: Commit, report: ReadReport, facts: Facts) -> Commit | Refusal:
        return confirm(commit, report, facts, self._pipeline)

    def read(self, commits: Sequence[Commit]) -> Sequence[LoadedRows | Exception]:
        loads = [(commit.sighting, commit.load) for commit in commits if commit.sighting and commit.load]
        files = [SourceFile(file.path, file.content_hash, b"", marker.accepted) for file, marker in loads]
        sizes = [file.size or 0 for file, _ in loads]
        small = [index for index, size in enumerate(sizes) if size <= STREAM_BYTES]
        outcomes: dict[int, LoadedRows | Exception] = {}
        sources, shaped = {}, {}
        for index, source in zip(
            small, self._contents.each(lambda i: self._fetch(files[i], sizes[i]), small), strict=True
        ):
            if isinstance(source, SourceFile):
                sources[index] = source
            else:
                outcomes[index] = source
        for index, reading in zip(sources, self._parse(list(sources.values())), strict=True):
            if isinstance(reading, WholeFile):
                if id(reading.table) not in shaped:
                    shaped[id(reading.table)] = reading.table, self._shaped(reading.table)
                rows = Slice(shaped[id(reading.table)][1], reading.start)
                outcomes[index] = LoadedRows(rows, partial(getattr, reading, "report"))
            elif isinstance(reading, Exception):
                outcomes[index] = reading
            else:
                # It unpacks to too much. A group may hold more such files than a process can keep open.
                outcomes[index] = self._streamed(sources[index], None)
        return [outcomes.get(index) or self._open(file) for index, file in enumerate(files)]

    def _fetch(self, file: SourceFile, size: int) -> SourceFile | Exception:
        try:
            return file._replace(content=self._contents.read(file.name, file.content_hash, size))
        except (OSError, FiledgeError) as error:
            return error

    def _parse(self, sources: list[SourceFile]) -> Sequence[object]:
        try:
            return self._reader.read_whole(sources)
        except Exception as error:  # noqa: BLE001 - Even a fault of ours must fail one file, not the run.
            if len(sources) == 1:
                return [error]
        return [*self._parse(sources[: len(sources) // 2]), *self._parse(sources[len(sources) // 2 :])]

    def _open(self, file: SourceFile) -> LoadedRows | Exception:
        try:
            hashing = self._contents.stream(file.name, file.content_hash)
        except (OSError, FiledgeError) as error:
            return error
        return self._streamed(file._replace(content=hashing.file), hashing)

    def _streamed(self, source: SourceFile, hashing: HashingStream | None) -> LoadedRows:
        """Streams from bytes that are checked already, or from a file that is checked as it is read."""
        stream = self._reader.open(source)
        return LoadedRows(partial(self._batches, stream, hashing), lambda: stream.report)

    def _batches(self, stream: RowStream, hashing: HashingStream | None) -> Iterator[pa.Table]:
        try:
            yield from map(self._shaped, stream.batches())
            if not stream.report.rows:
                yield self._shaped(stream.schema.empty_table())
        except BadInput:
            if hashing:
                hashing.confirm()  # If the file has changed, that is the cause to report.
            raise
        if hashing:
            hashing.confirm()

    def _shaped(self, batch: pa.Table) -> pa.Table:
        """Replaces the codes of a change file with the column that says which rows are deletes."""
        if not self._codes or CODE_COLUMN not in batch.column_names:
            return batch
        import pyarrow.compute as pc

        deleted = pc.is_in(batch[CODE_COLUMN], pa.array(sorted(self._codes.deletes), pa.string()))
        return batch.drop_columns([CODE_COLUMN]).append_column(DELETE_COLUMN, deleted)
