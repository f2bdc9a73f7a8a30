"""Plans and reads a pipeline's files for the loader."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, FiledgeError
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.members import distinct
from filedge_dagster.destinations.contract import DELETE_COLUMN, ORDER_COLUMN, ChangeKeys, DestinationTable
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.added_columns import AddedColumns
from filedge_dagster.pipeline.load.archives import ArchiveRows, WantedMember
from filedge_dagster.pipeline.load.gather import FileFacts
from filedge_dagster.pipeline.load.groups import fits_in_memory
from filedge_dagster.pipeline.load.repeats import RepeatCheck
from filedge_dagster.pipeline.load.source import LoadedRows, Slice
from filedge_dagster.pipeline.measure import check_copies
from filedge_dagster.pipeline.plan.actions import Commit, Plan, Refusal
from filedge_dagster.pipeline.plan.claims import confirm, without_mended_rows
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.files import plan_files
from filedge_dagster.pipeline.plan.members import members_by_id, with_member_counts
from filedge_dagster.pipeline.plan.overlaps import overlapping_member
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

CHECKED_FIRST_BYTES = 32 << 20
"""Up to this size, a file that is read out of order is held in memory, and its hash is checked first.

A larger one is checked after it has been read.
"""


class FileSource:
    def __init__(
        self,
        context: RunContext,
        pipeline: Pipeline,
        contents: Contents,
        *,
        dry_run: bool = False,
        table: DestinationTable | None = None,
    ) -> None:
        self._context = context
        self._pipeline = pipeline
        self._contents = contents
        self._facts = FileFacts(context, pipeline, contents)
        self._repeats = RepeatCheck(context, pipeline)
        self.change_keys = _change_keys(pipeline)
        self._codes = CodeColumn.of(pipeline.cdc) if pipeline.write_mode == "cdc" and pipeline.cdc else None
        self._reader = Reader(pipeline, codes=self._codes, dry_run=dry_run)
        self._totals, self._counts_lines = pipeline.control_totals, pipeline.control_counts_lines
        self.schema = self._reader.schema
        self._added = None
        if table and self.schema is not None and pipeline.on_new_column == "add":
            self._added = AddedColumns(pipeline, (column.name for column in table.columns() or ()))

    @cached_property
    def _checker(self) -> Reader:
        """Reads the members whose rows do not load, and so sets none aside."""
        return Reader(self._pipeline, codes=self._codes, dry_run=True)

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        facts = self._facts.gather(arrivals, reloading)
        check_copies(facts, self._pipeline, self._contents)
        if self._codes and self.change_keys and facts.starts_with:
            from filedge_dagster.pipeline.load.cut_changes import report_cut_changes

            report_cut_changes(self._context, facts, self._contents, self._reader, self.change_keys)
        return facts

    def plan(self, facts: Facts) -> Plan:
        self._repeats = RepeatCheck(self._context, self._pipeline)
        return plan_files(facts, self._pipeline)

    def confirm(self, commit: Commit, report: ReadReport, facts: Facts) -> Commit | Refusal:
        counted = self._counted(commit, report, facts)
        return counted if isinstance(counted, Refusal) else self._repeats.confirm(counted, report, facts)

    def _counted(self, commit: Commit, report: ReadReport, facts: Facts) -> Commit | Refusal:
        confirmed = confirm(commit, report, facts, self._pipeline)
        if isinstance(confirmed, Refusal) or not (commit.sighting and commit.load and commit.load.members):
            return confirmed
        reports = dict(report.parts)
        by_id = {id_: reports[m.name] for id_, m in members_by_id(commit.sighting, facts).items()}
        counted = with_member_counts(confirmed, by_id, facts)
        return overlapping_member(counted, facts) or without_mended_rows(counted, facts)

    def read(self, commits: Sequence[Commit], facts: Facts) -> Sequence[LoadedRows | Exception]:
        loads = [(c.sighting, c.load, c.parts) for c in commits if c.sighting and c.load]
        sightings = [sighting for sighting, _, _ in loads]
        files = [self._describe(sighting, marker) for sighting, marker, _ in loads]
        small = [index for index, sighting in enumerate(sightings) if fits_in_memory(sighting)]
        outcomes: dict[int, LoadedRows | Exception] = {}
        sources, shaped = {}, {}
        for index, source in zip(
            small, self._contents.each(lambda i: self._fetch(files[i], sightings[i]), small), strict=True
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
        for index, (sighting, marker, parts) in enumerate(loads):
            if index not in outcomes and sighting.members:
                wanted = self._wanted_members(sighting, marker, parts, facts)
                outcomes[index] = self._unpacked(ArchiveRows(self._contents, sighting, files[index], wanted))
        large = [index for index in range(len(loads)) if index not in outcomes]
        opened = self._contents.each(lambda i: self._open(files[i], sightings[i]), large)
        outcomes.update(zip(large, opened, strict=True))
        self._repeats.watch([(marker, outcomes[index]) for index, (_, marker, _) in enumerate(loads)])
        return [outcomes[index] for index in range(len(loads))]

    def _describe(self, sighting: Sighting, marker: Marker) -> SourceFile:
        # A quarantine file is named after this hash, which must lead back to one delivery.
        named_by = sighting.delivery_id if sighting.path_values else sighting.content_hash
        return SourceFile(
            *(sighting.path, named_by, b"", marker.accepted),
            provenance=sighting.provenance,
            totals=self._totals,
            count_lines=self._counts_lines,
        )

    def _wanted_members(
        self, sighting: Sighting, marker: Marker, parts: Sequence[Marker], facts: Facts
    ) -> list[WantedMember]:
        if not marker.members:
            return [WantedMember(member, self._reader, marker) for member in distinct(sighting.members)]
        loading = {
            part.delivery_id: part._replace(position=part.position or marker.position) for part in parts
        }
        return [
            WantedMember(member, self._reader, loading[id_])
            if id_ in loading
            else WantedMember(member, self._checker, None, may_fail=facts.markers[id_].is_retracted)
            for id_, member in members_by_id(sighting, facts).items()
        ]

    def _unpacked(self, archive: ArchiveRows) -> LoadedRows:
        return LoadedRows(
            lambda: ((marker, self._shaped(batch)) for marker, batch in archive.batches()), archive.report
        )

    def _fetch(self, file: SourceFile, sighting: Sighting) -> SourceFile | Exception:
        try:
            if sighting.members:
                with self._contents.open_members(sighting, [sighting.members[0].name]) as members:
                    member, content = next(members)
                    return file._replace(content=content.read(), member=member.name)
            return file._replace(
                content=self._contents.read(file.name, sighting.content_hash, sighting.size or 0)
            )
        except (OSError, FiledgeError) as error:
            return error

    def _parse(self, sources: list[SourceFile]) -> Sequence[object]:
        try:
            return self._reader.read_whole(sources)
        except Exception as error:  # noqa: BLE001 - Even a fault of ours must fail one file, not the run.
            if len(sources) == 1:
                return [error]
        return [*self._parse(sources[: len(sources) // 2]), *self._parse(sources[len(sources) // 2 :])]

    def _open(self, file: SourceFile, sighting: Sighting) -> LoadedRows | Exception:
        if self._reader.seeks and (sighting.size or 0) <= CHECKED_FIRST_BYTES:
            stream = self._reader.open(file)
            return LoadedRows(partial(self._batches_from_memory, stream, sighting), lambda: stream.report)
        try:
            hashing = self._contents.stream(file.name, sighting.content_hash)
        except (OSError, FiledgeError) as error:
            return error
        return self._streamed(file._replace(content=hashing.file), hashing)

    def _streamed(self, source: SourceFile, hashing: HashingStream | None) -> LoadedRows:
        """Streams from bytes that are checked already, or from a file that is checked as it is read."""
        stream = self._reader.open(source)
        return LoadedRows(partial(self._batches, stream, hashing), lambda: stream.report)

    def _batches_from_memory(self, stream: RowStream, sighting: Sighting) -> Iterator[pa.Table]:
        """Holds the file's checked bytes only while its rows are read."""
        stream.reopen(self._contents.read(sighting.path, sighting.content_hash, sighting.size or 0))
        try:
            yield from self._batches(stream, None)
        finally:
            stream.reopen(b"")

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
        """Names added columns as the table does, and turns change codes into the column of deletes."""
        batch = self._added.respelt(batch) if self._added else batch
        if not self._codes or CODE_COLUMN not in batch.column_names:
            return batch
        import pyarrow.compute as pc

        deleted = pc.is_in(batch[CODE_COLUMN], pa.array(sorted(self._codes.deletes), pa.string()))
        return batch.drop_columns([CODE_COLUMN]).append_column(DELETE_COLUMN, deleted)


def _change_keys(pipeline: Pipeline) -> ChangeKeys | None:
    if pipeline.write_mode == "upsert":
        keys = (
            pipeline.column_named(key, "keys").dest if pipeline.row_columns else key for key in pipeline.keys
        )
        return ChangeKeys(tuple(keys), ORDER_COLUMN, unique=True)
    if pipeline.write_mode == "cdc" and (cdc := pipeline.cdc):
        dest = {column.source: column.dest for column in (*pipeline.columns, *pipeline.row_columns)}
        return ChangeKeys(
            tuple(dest.get(key, key) for key in cdc.keys), dest.get(cdc.sequence_by, cdc.sequence_by)
        )
    return None
