"""The resources through which the generated assets, and a user's own, work on an entry.

They are plain objects, not `ConfigurableResource`s, because Dagster stores and shows a resource's config,
and an entry's config may hold credentials.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg

from filedge_dagster.audit.database import Audit
from filedge_dagster.config.load import load_project
from filedge_dagster.config.project import Project, identifier
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.lineage.graph import store_arriving_tags
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import current_findings

SENSOR_TAG = "dagster/sensor_name"
SHARE_TAG = "filedge/share"
ALL_SHARES = "all"


class EntryResource:
    """One entry of a project, which is given as a `Project` or as the path of its file."""

    kind: ClassVar[str]

    def __init__(self, project: Project | str | os.PathLike[str], name: str) -> None:
        self.project = project.anchored(Path.cwd()) if isinstance(project, Project) else load_project(project)
        self.name = name
        self.entry = self.project.entry(name)
        if self.entry.kind != self.kind:
            raise ConfigError("invalid_config", f"{name} is a {self.entry.kind} entry, not {self.kind}")

    @property
    def key(self) -> str:
        """The resource's key in the generated definitions."""
        return f"{identifier(self.name)}_{self.kind}"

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
            return current_findings(runner)

    def run(self) -> dict[str, Any]:
        """Verifies, records and loads as the `run` command does, and returns what that prints as JSON."""
        with self.runner() as runner:
            with runner.context.stage("landing"):
                store_arriving_tags(runner.context)
                runner.run()
            self.send_alerts(runner)
        return runner.context.result.as_json()

    def send_alerts(self, runner: Runner) -> None:
        drain_or_warn(self.project, runner.context.audit, [self.name])

    @contextmanager
    def runner(self, run: dg.DagsterRun | None = None) -> Iterator[Runner]:
        """Yields a new runner for one step or tick, and disconnects it from the audit afterwards."""
        with Audit(self.project.audit_db_url) as audit:
            runner = Runner(context := RunContext(self.project, self.name, audit))
            if run:
                context.run_id, context.wait_for_manifests = run.run_id, SENSOR_TAG in run.tags
                if (share := run.tags.get(SHARE_TAG, ALL_SHARES)) != ALL_SHARES and runner.format.shares > 1:
                    context.share = Share.parse(share)
            yield runner


class PipelineResource(EntryResource):
    """A pipeline: data files with Filedge sidecars."""

    kind = "pipeline"


class RivetResource(EntryResource):
    """A Rivet export."""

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
    classes = PipelineResource, RivetResource, PreceptResource, MooseResource, CorpusResource
    return next(cls for cls in classes if cls.kind == project.entry(name).kind)(project, name)
