"""Handles on a project's entries. The generated assets work through them, and so can a user's own.

They are plain objects, not `ConfigurableResource`s: Dagster stores and shows a resource's config, and an
entry's config may hold credentials.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg

from filedge_dagster.audit.database import Audit
from filedge_dagster.config.entries import Corpus, Pipeline
from filedge_dagster.config.load import load_project
from filedge_dagster.config.project import Project, identifier
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.pipeline.context import RunContext, Share
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import standing

SENSOR_TAG = "dagster/sensor_name"
SHARE_TAG = "filedge/share"


class EntryResource:
    """One entry of a project, which is given as a `Project` or as the path of its file."""

    kind: ClassVar[str]

    def __init__(self, project: Project | str | os.PathLike[str], name: str) -> None:
        self.project = project.anchored(Path.cwd()) if isinstance(project, Project) else load_project(project)
        self.name = name
        self.entry = self.project.entry(name)
        if self.entry.kind != self.kind:
            raise ConfigError("invalid_config", f"{name} is a {self.entry.kind} entry, not {self.kind}")
        self._runner: Runner | None = None

    @property
    def key(self) -> str:
        """Its resource key in the generated definitions."""
        return f"{identifier(self.name)}_{self.kind}"

    def verify(self) -> Verification:
        """Check the entry's folder against its manifests. Writes nothing."""
        from filedge_dagster.operations.verify import verify

        entry = self.entry
        documents = getattr(entry, "documents_dir", None)
        return verify(
            entry.dir,
            limits=entry.limits,
            documents_dir=documents,
            encoding=entry.encoding if isinstance(entry, Corpus) else None,
            storage_options=entry.storage_options,
            pipeline=entry if isinstance(entry, Pipeline) else None,
        )

    def status(self) -> list[Finding]:
        """The entry's failures and findings that still stand."""
        with self.runner() as runner:
            return standing(runner.context)

    def run(self) -> dict[str, Any]:
        """Verify, record and load, as the `run` command does, and return what it prints for this entry."""
        with self.runner() as runner:
            result = runner.run()
            drain_or_warn(self.project, runner.context.audit, [self.name])
        return result.as_json()

    @contextmanager
    def runner(self, run: dg.DagsterRun | None = None) -> Iterator[Runner]:
        """For the generated definitions: a runner with an empty result, which disconnects on leaving."""
        runner = self.runner_of(run)
        runner.context.result = RunResult()
        with runner.context.audit:
            yield runner

    def runner_of(self, run: dg.DagsterRun | None) -> Runner:
        """The steps of one run in one process share a runner, and with it what has been read."""
        if run and self._runner and self._runner.context.run_id == run.run_id:
            return self._runner
        runner = Runner(RunContext(self.project, self.name, Audit(self.project.audit_db_url)))
        if run:
            runner.context.run_id, runner.context.wait_for_manifests = run.run_id, SENSOR_TAG in run.tags
            if SHARE_TAG in run.tags and isinstance(runner.format, FileFormat) and runner.format.shares > 1:
                runner.context.share = Share.parse(run.tags[SHARE_TAG])
            self._runner = runner
        return runner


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
    classes = {
        resource.kind: resource
        for resource in (PipelineResource, RivetResource, PreceptResource, MooseResource, CorpusResource)
    }
    return classes[project.entry(name).kind](project, name)
