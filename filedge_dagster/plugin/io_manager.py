"""The audit IO manager: it stores what `landed` found, and hands on the files that wait."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import dagster as dg

from filedge_dagster.ingest.files.engine import FileEngine
from filedge_dagster.ingest.files.handover import LandedFile, pending_files
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.plugin.metadata import values
from filedge_dagster.plugin.resources import EntryResource
from filedge_dagster.plugin.steps import FAILURES, summary


class PendingFiles(Sequence[LandedFile]):
    """Read from the audit on first use, so that a table's step pays nothing for a long backlog."""

    def __init__(self, engine: FileEngine) -> None:
        self._engine = engine

    @cached_property
    def files(self) -> list[LandedFile]:
        return pending_files(self._engine.run, self._engine.entry, self._engine.contents)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        return self.files[index]

    def __iter__(self) -> Iterator[LandedFile]:
        return iter(self.files)


class AuditIOManager(dg.IOManager):
    def __init__(self, resource: EntryResource, run: dg.DagsterRun | None) -> None:
        self._resource = resource
        self._run = run

    def handle_output(self, context: dg.OutputContext, obj: Examination) -> None:
        engine = self._resource.engine_of(self._run)
        with engine.locked():
            engine.register(obj)
            if not engine.entry.dest_table:
                engine.load()  # With no table step to come, the verdicts are reached here.
        result = engine.run.result
        context.add_output_metadata(
            values({"new_files": result.new_files, FAILURES: summary(result.problems)})
        )

    def load_input(self, context: dg.InputContext) -> Sequence[LandedFile]:
        engine = self._resource.engine_of(self._run)
        assert isinstance(engine, FileEngine)
        pending = PendingFiles(engine)
        return pending if engine.entry.dest_table else pending.files


def audit_io_manager(resource: EntryResource) -> dg.IOManagerDefinition:
    @dg.io_manager(
        required_resource_keys={resource.key}, description="Keeps landed files in the audit database."
    )
    def manager(context: dg.InitResourceContext) -> AuditIOManager:
        return AuditIOManager(getattr(context.resources, resource.key), context.run)

    return manager
