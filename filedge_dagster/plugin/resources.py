"""The resources through which the generated assets, and a user's own, work on an entry."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import dagster as dg
from pydantic import Field

from filedge_dagster.audit.database import Audit
from filedge_dagster.config.entries import Entry
from filedge_dagster.config.project import Project, identifier
from filedge_dagster.core.actor import current_actor
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.lineage.assets import AssetId
from filedge_dagster.lineage.graph import LineageGraph, store_arriving_tags
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.exports import entry_runs, export_context, total_as_json, with_exports
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import current_findings
from filedge_dagster.plugin.resource_events import Context, entry_checks, entry_events
from filedge_dagster.plugin.resource_settings import ResourceSettings, as_text
from filedge_dagster.plugin.served import ROLES, served_graph
from filedge_dagster.plugin.translator import FiledgeTranslator, translate

SENSOR_TAG = "dagster/sensor_name"
SHARE_TAG = "filedge/share"
ALL_SHARES = "all"


class EntryResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """One entry, given by its folder and its keys, or by its name in a project."""

    kind: ClassVar[str]

    name: str = Field(description="The entry's name, with which its asset keys start.")
    dir: str | None = Field(default=None, description="The folder: a path or a URL. A password is not shown.")
    project_file: str | None = Field(
        default=None, alias="project", description="The path of a project file, in place of `dir`."
    )
    settings: dg.ResourceDependency[ResourceSettings] = Field(repr=False, exclude=True)

    def __init__(
        self,
        *,
        name: str,
        dir: str | os.PathLike[str] | None = None,
        project: Project | str | os.PathLike[str] | None = None,
        translator: FiledgeTranslator | None = None,
        settings: ResourceSettings | None = None,
        **keys: Any,
    ) -> None:
        """With `dir`, further keywords are the entry's keys, and `audit_db_url` and `alerts`.

        Dagster builds the resource again for each run, from its config and its `settings`.
        """
        own_fields = {key: keys.pop(key) for key in keys.keys() & type(self).model_fields.keys()}
        if settings:
            config = {"name": name, "dir": dir, "project": project}
            settings = settings.with_config({k: v for k, v in config.items() if isinstance(v, str)})
        else:
            source = project.anchored(Path.cwd()) if isinstance(project, Project) else as_text(project)
            settings = ResourceSettings(self.kind, name, as_text(dir), keys, source, translator)
            if not settings.has_variables:  # A variable may be set only where the runs are.
                _ = settings.project
        super().__init__(**settings.config, **own_fields, settings=settings)

    @property
    def project(self) -> Project:
        return self.settings.project

    @property
    def entry(self) -> Entry:
        return self.project.entry(self.name)

    @property
    def key(self) -> str:
        """The resource's key in the generated definitions."""
        return f"{identifier(self.project.owner_of(self.name))}_{self.kind}"

    def for_export(self, name: str) -> "EntryResource":
        """Returns the resource of `N/<folder>`, one export of an entry that has many."""
        return resource_for(self.project, name)

    def get_asset_specs(self) -> list[dg.AssetSpec]:
        """Returns the specs that the entry and its manifests translate to, with its sources.

        Writes nothing.
        """
        self.settings.specs = self._translate()
        return list(self.settings.specs.values())

    def get_check_specs(self) -> list[dg.AssetCheckSpec]:
        """Returns the specs of the checks whose results `get_events` yields."""
        return entry_checks(self.entry, self.settings.specs or self._translate())

    def get_events(self, context: Context | None = None) -> Iterator[Any]:
        """Checks the folder, and yields materializations, observations and check results. Loads nothing.

        With the `context` of an asset or op, it yields only what is selected and not yet reported, and in an
        asset as that asset's results. Without an audit of its own, the resource uses a scratch one.
        """
        specs = (context and self.settings.specs) or self._translate()
        with ExitStack() as stack:
            audit_url = self.project.audit_db_url
            if not self.settings.has_audit:
                audit_url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/audit.db"
            runner = stack.enter_context(self._runner(audit_url, None))
            if context:
                runner.context.run_id = context.run.run_id
                runner.context.wait_for_manifests = SENSOR_TAG in context.run.tags and self.settings.has_audit
            yield from entry_events(runner, specs, context, has_history=self.settings.has_audit)
            self.send_alerts(runner)

    def _translate(self) -> dict[AssetId, dg.AssetSpec]:
        graph = LineageGraph(self.project)
        own = graph.of(self.name)
        specs = translate(graph, (self.settings.translator or FiledgeTranslator()).get_asset_spec)
        specs = {id_: specs[id_] for id_ in own.assets if id_[0] not in (*ROLES, "calendar")} | served_graph(
            own, specs
        ).specs
        return {id_: spec.replace_attributes(skippable=True) for id_, spec in specs.items()}

    def verify(self) -> Verification:
        """Checks the entry's folder against its manifests. Writes nothing."""
        from filedge_dagster.operations.verify import verify

        entry = self.entry
        return verify(
            entry.dir,
            limits=entry.limits,
            documents_dir=corpus.documents_dir if (corpus := self.project.corpora.get(self.name)) else None,
            encoding=corpus.encoding if corpus else None,
            storage_options=entry.storage_options,
            pipeline=self.project.pipelines.get(self.name),
        )

    def status(self) -> list[Finding]:
        """Returns the entry's failures and findings that still stand."""
        with self.runner() as runner:
            run = runner.context
            try:
                names = with_exports(self.project, run.audit, [self.name])
            except FiledgeError:
                names = [self.name]  # Its findings will name the outage.
            return [f for name in names for f in current_findings(Runner(export_context(run, name)))]

    def run(self) -> dict[str, Any]:
        """Verifies, records and loads as the `run` command does, and returns what that prints as JSON."""
        with self.runner() as runner:
            results = {self.name: runner.context.result}
            with runner.context.stage("landing"):
                store_arriving_tags(runner.context)
                results |= {context.name: Runner(context).run() for context in entry_runs(runner.context)}
            self.send_alerts(runner)
        return total_as_json(self.name, results)

    def send_alerts(self, runner: Runner) -> None:
        drain_or_warn(self.project, runner.context.audit, [self.name])

    def runner(self, run: dg.DagsterRun | None = None) -> AbstractContextManager[Runner]:
        """Gives a new runner for one step or tick, and disconnects it from the audit afterwards."""
        return self._runner(self.project.audit_db_url, run)

    @contextmanager
    def _runner(self, audit_url: str, run: dg.DagsterRun | None) -> Iterator[Runner]:
        with Audit(audit_url) as audit:
            runner = Runner(context := RunContext(self.project, self.name, audit))
            if run:
                context.actor = current_actor(run.run_id)
                context.run_id, context.wait_for_manifests = run.run_id, SENSOR_TAG in run.tags
                if (share := run.tags.get(SHARE_TAG, ALL_SHARES)) != ALL_SHARES and runner.format.shares > 1:
                    context.share = Share.parse(share)
            yield runner


class PipelineResource(EntryResource):
    """A pipeline: data files with Filedge sidecars."""

    kind = "pipeline"

    def last_range(self, source_name: str, **part: Any) -> dict[str, Any] | None:
        """Returns the `source_range` at whose end a fetcher goes on, or None if it has to start afresh.

        That is the last committed range before the source's first gap. Call `run` first, since a file that
        has only landed does not count. Keywords such as `partition=0` choose among a source's streams.
        """
        from filedge_dagster.operations.last_range import last_range

        with self.runner() as runner:
            return last_range(runner, source_name, part)


class RivetResource(EntryResource):
    """A Rivet export, or with `{export}` in `dest_table`, a folder of them."""

    kind = "rivet"


class PreceptResource(EntryResource):
    """A folder of Precept run manifests."""

    kind = "precept"


class MooseResource(EntryResource):
    """A Moose project's lineage manifest."""

    kind = "moose"


class CorpusResource(EntryResource):
    """A folder of corpus ingestion manifests."""

    kind = "corpus"


def resource_for(project: Project, name: str) -> EntryResource:
    """Returns the resource of an entry. The project's paths must be absolute already."""
    classes = PipelineResource, RivetResource, PreceptResource, MooseResource, CorpusResource
    kind = project.entry(name).kind
    settings = ResourceSettings(kind, name, source=project)
    return next(cls for cls in classes if cls.kind == kind)(name=name, settings=settings)
