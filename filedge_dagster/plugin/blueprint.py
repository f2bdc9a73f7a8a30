"""One entry's share of the graph, from which its assets are built."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from filedge_dagster.config.project import identifier
from filedge_dagster.lineage.joined import Atlas
from filedge_dagster.lineage.outline import Id, Outline
from filedge_dagster.plugin.resources import EntryResource
from filedge_dagster.plugin.steps import alert_hook

Body = Callable[..., Iterator[Any]]


@dataclass(frozen=True)
class Blueprint:
    resource: EntryResource
    atlas: Atlas
    specs: Mapping[Id, dg.AssetSpec]

    @property
    def name(self) -> str:
        return identifier(self.resource.name)

    @property
    def outline(self) -> Outline:
        return self.atlas.outlines[self.resource.name]

    def of_role(self, *roles: str) -> dict[Id, dg.AssetSpec]:
        return {id_: self.specs[id_] for id_ in self.outline.assets if id_[0] in roles}

    def only(self, role: str) -> dg.AssetSpec | None:
        return next(iter(self.of_role(role).values()), None)

    def step(
        self, suffix: str, specs: Sequence[dg.AssetSpec], checks: Sequence[dg.AssetCheckSpec], **options: Any
    ) -> Callable[[Body], dg.AssetsDefinition]:
        """A decorator like `multi_asset`.

        Edges from other entries are added afterwards, which draws them and makes no step wait for them.
        Otherwise a pipeline would be skipped whenever the workflow before it had nothing new, or failed.
        """
        own = {spec.key for spec in self.of_role("landed", "export", "workflow").values()}
        ours = {spec.key for spec in self.specs.values()} - own
        drawn = {spec.key: [dep for dep in spec.deps if dep.asset_key in ours] for spec in specs}

        def decorate(body: Body) -> dg.AssetsDefinition:
            definition = dg.multi_asset(
                name=f"{self.name}_{suffix}",
                specs=[
                    s.replace_attributes(deps=[d for d in s.deps if d.asset_key not in ours], skippable=True)
                    for s in specs
                ],
                check_specs=checks,
                can_subset=True,
                required_resource_keys={self.resource.key},
                **options,
            )(body)
            return dg.AssetsDefinition(
                node_def=definition.op,
                specs=[spec.merge_attributes(deps=drawn[spec.key]) for spec in definition.specs],
                keys_by_input_name=definition.keys_by_input_name,
                keys_by_output_name=definition.keys_by_output_name,
                check_specs_by_output_name=definition.check_specs_by_output_name,
                can_subset=True,
                hook_defs={alert_hook(self.resource)},
            )

        return decorate

    def in_run(self, context: Any, suffix: str, asset: dg.AssetKey | None = None) -> bool:
        """Whether a run has this step of the entry, and has it to materialize `asset`."""
        step, run = f"{self.name}_{suffix}", context.run
        planned = run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
        return step in planned and (asset is None or not run.asset_selection or asset in run.asset_selection)

    def bound(self, context: Any) -> EntryResource:
        resource: EntryResource = getattr(context.resources, self.resource.key)
        return resource
