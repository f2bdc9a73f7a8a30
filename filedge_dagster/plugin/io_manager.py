"""The audit IO manager, which stores what `landed` or `export` found and passes it to the next assets."""

from dataclasses import dataclass, field
from typing import Any, cast

import dagster as dg

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.lineage.describe import landed_files
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.handover import LandedFile, pending_files
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import to_metadata
from filedge_dagster.plugin.resources import EntryResource
from filedge_dagster.plugin.run_reports import add_to_report, problem_metadata
from filedge_dagster.plugin.steps import stage


@dataclass
class AuditRecords:
    """The output of `landed` or `export`, and the input of the table."""

    discovery: Discovery = field(default_factory=Discovery)
    """The records to store. The table reads them from the audit, once it holds the entry's lock."""
    read_cache: Any = None
    """What was read to make the records, if that was in this process, so that it is not read twice."""
    error: FiledgeError | None = None
    """The outage that kept the IO manager from storing the records."""

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the cache, so that an IO manager which pickles never stores the files' contents."""
        return vars(self) | {"read_cache": None}


class AuditIOManager(dg.IOManager):
    def __init__(self, resource: EntryResource, run: dg.DagsterRun | None) -> None:
        self._resource = resource
        self._run = run
        self._read_cache: Any = None

    def handle_output(self, context: dg.OutputContext, obj: AuditRecords) -> None:
        with (
            self._resource.runner(self._run) as runner,
            stage(runner, "landing", context.log),
            runner.context.locked(),
        ):
            runner.register(obj.discovery)
            add_to_report(runner.context, registered=True)
        result = runner.context.result
        obj.error = result.error  # Raising it here would end the step before its checks could show it.
        self._read_cache = obj.read_cache if runner.context.dest_table else None
        facts = {"new_files": result.new_files, "failures": problem_metadata(result.problems)}
        if isinstance(entry := runner.context.entry, Pipeline):
            facts |= landed_files(entry, obj.discovery.sightings)
        context.add_output_metadata(to_metadata(facts))

    def load_input(self, context: dg.InputContext) -> AuditRecords | list[LandedFile]:
        """Returns `AuditRecords` to the table, and the files that are not acknowledged to any other asset."""
        if context.dagster_type.typing_type is AuditRecords:
            records, self._read_cache = AuditRecords(read_cache=self._read_cache), None
            return records
        if self._resource.name not in self._resource.project.pipelines:
            raise dg.Failure("A Rivet export has no value to take as an input. Name it in `deps` instead.")
        with self._resource.runner(self._run) as runner:
            files = cast(FileFormat, runner.format)
            return pending_files(runner.context, files.entry, files.contents)


def audit_io_manager(factory: AssetFactory) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={factory.resource.key}, description="Stores records in the audit.")
    def manager(context: dg.InitResourceContext) -> AuditIOManager:
        return AuditIOManager(factory.bound(context), context.run)

    return manager
