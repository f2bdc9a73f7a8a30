"""Builds the Dagster steps of one entry from its part of the lineage graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dagster as dg

from filedge_dagster.config.entries import Entry
from filedge_dagster.config.project import identifier
from filedge_dagster.lineage.assets import AssetId, EntryGraph
from filedge_dagster.lineage.formats import LINEAGE_FORMATS, LineageFormat
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.lineage.keys import output_name, short_hash
from filedge_dagster.plugin.resources import EntryResource
from filedge_dagster.plugin.translator import ProjectSpecs

StepFunction = Callable[..., Iterator[Any]]


@dataclass(frozen=True)
class AssetFactory:
    resource: EntryResource
    project_specs: ProjectSpecs
    user_hooks: frozenset[dg.HookDefinition] = frozenset()
    executor: dg.ExecutorDefinition | None = None

    @property
    def project_graph(self) -> LineageGraph:
        return self.project_specs.graph

    @property
    def specs(self) -> Mapping[AssetId, dg.AssetSpec]:
        """The specs of all of the project's assets."""
        return self.project_specs.by_id

    @property
    def entry(self) -> Entry:
        return self.graph.entry

    @property
    def sensor_status(self) -> dg.DefaultSensorStatus:
        return dg.DefaultSensorStatus[(self.entry.sensor_status or "running").upper()]

    @property
    def job_options(self) -> dict[str, Any]:
        """The arguments that each of the entry's jobs takes."""
        return {"hooks": set(self.user_hooks), "executor_def": self.executor, "run_tags": self.entry.run_tags}

    @property
    def name(self) -> str:
        """The start of its steps' names. An export's has a hash if its folder's name had to change."""
        name, folder = identifier(self.graph.name), self.graph.folder
        if folder is None:
            return name
        plain = identifier(f"{name}__{folder}")
        return plain if plain == f"{name}__{folder}" else f"{plain}_{short_hash(folder)}"

    @property
    def graph(self) -> EntryGraph:
        return self.project_graph.of(self.resource.name)

    @property
    def format(self) -> LineageFormat:
        return LINEAGE_FORMATS[self.resource.kind]

    def for_export(self, name: str) -> "AssetFactory":
        """Returns the factory of one export of an entry that has many."""
        return replace(self, resource=self.resource.for_export(name))

    def of_role(self, *roles: str) -> dict[AssetId, dg.AssetSpec]:
        return {id_: self.specs[id_] for id_ in self.graph.assets if id_[0] in roles}

    def first(self, *roles: str) -> dg.AssetSpec | None:
        return next(iter(self.of_role(*roles).values()), None)

    def source_key(self, kind: str, name: str) -> dg.AssetKey:
        """Returns the key that a source has, or will have once the code location is reloaded."""
        return self.project_specs.source_key(kind, name)

    def step(
        self,
        suffix: str,
        specs: Sequence[dg.AssetSpec],
        checks: Sequence[dg.AssetCheckSpec],
        arguments: Mapping[dg.AssetKey, str] = {},
        io_manager_key: str | None = None,
    ) -> Callable[[StepFunction], dg.AssetsDefinition]:
        """Returns a decorator like `multi_asset`. `arguments` names the inputs that the function takes.

        A step waits for the entry's `deps`. Links are drawn, but are not inputs, so no step waits for them.
        Otherwise a pipeline would be skipped whenever the workflow before it had nothing new, or failed.
        """
        theirs = {key for spec in specs for key in self.project_specs.awaited.get(spec.key, ())}
        theirs -= {*arguments, *(spec.key for spec in specs)}
        awaited = {f"after_{number}": key for number, key in enumerate(sorted(theirs))}
        assets = {output_name(spec.key.path): spec.key for spec in specs}
        results = {f"{output_name(check.asset_key.path)}_{check.name}": check for check in checks}
        op = dg.op(
            name=f"{self.name}_{suffix}",
            ins={name: dg.In(dg.Nothing) for name in awaited},
            out={name: dg.Out(Any, is_required=False, io_manager_key=io_manager_key) for name in assets}
            | {name: dg.Out(dg.Nothing, is_required=False) for name in results},
            required_resource_keys={self.resource.key},
            tags=self.entry.op_tags,
            pool=self.entry.pool,
        )
        return lambda function: dg.AssetsDefinition(
            node_def=op(function),
            specs=[spec.replace_attributes(skippable=True) for spec in specs],
            keys_by_input_name=awaited | {name: key for key, name in arguments.items()},
            keys_by_output_name=assets,
            check_specs_by_output_name=results,
            can_subset=True,
            hook_defs=self.hooks(),
        )

    def hooks(self) -> set[dg.HookDefinition]:
        """Returns the hooks of a step. The user's are here too, so that they see runs outside our jobs."""
        return {self.alert_hook(), *self.user_hooks}

    def alert_hook(self) -> dg.HookDefinition:
        @dg.failure_hook(name=f"{self.name}_{self.resource.kind}_alerts")
        def hook(context: dg.HookContext) -> None:
            with self.resource.runner() as runner:
                self.resource.send_alerts(runner)

        return hook

    def is_planned(self, context: Any, suffix: str, asset: dg.AssetKey | None = None) -> bool:
        """Whether a run includes one of the entry's steps and, if `asset` is given, materializes it.

        Dagster has no public way to ask what else a run contains.
        """
        step, run = f"{self.name}_{suffix}", context.run
        planned = run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
        return step in planned and (asset is None or not run.asset_selection or asset in run.asset_selection)

    def bound(self, context: dg.OpExecutionContext | dg.InitResourceContext) -> EntryResource:
        """Returns the resource that the run has under the entry's key, which the user may have replaced."""
        resource: EntryResource = getattr(context.resources, self.resource.key)
        return resource.for_export(self.resource.name) if self.graph.folder else resource
