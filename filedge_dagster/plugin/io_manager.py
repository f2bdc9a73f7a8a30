"""The audit IO manager: it stores what `landed` found, and hands on the files that wait."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import dagster as dg

from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.handover import LandedFile, pending_files
from filedge_dagster.plugin.metadata import values
from filedge_dagster.plugin.resources import EntryResource
from filedge_dagster.plugin.steps import FAILURES, summary


class PendingFiles(Sequence[LandedFile]):
    """Read from the audit on first use, so that a table's step pays nothing for a long backlog."""

    def __init__(self, format: FileFormat) -> None:
        self._format = format

    @cached_property
    def files(self) -> list[LandedFile]:
        return pending_files(self._format.context, self._format.entry, self._format.contents)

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

    def handle_output(self, context: dg.OutputContext, obj: Discovery) -> None:
        runner = self._resource.runner_of(self._run)
        with runner.context.locked():
            runner.register(obj)
            if not runner.format.entry.dest_table:
                runner.load()  # With no table step to come, the verdicts are reached here.
        result = runner.context.result
        context.add_output_metadata(
            values({"new_files": result.new_files, FAILURES: summary(result.problems)})
        )

    def load_input(self, context: dg.InputContext) -> Sequence[LandedFile]:
        runner = self._resource.runner_of(self._run)
        assert isinstance(runner.format, FileFormat)
        pending = PendingFiles(runner.format)
        return pending if runner.format.entry.dest_table else pending.files


def audit_io_manager(resource: EntryResource) -> dg.IOManagerDefinition:
    @dg.io_manager(
        required_resource_keys={resource.key}, description="Keeps landed files in the audit database."
    )
    def manager(context: dg.InitResourceContext) -> AuditIOManager:
        return AuditIOManager(getattr(context.resources, resource.key), context.run)

    return manager
