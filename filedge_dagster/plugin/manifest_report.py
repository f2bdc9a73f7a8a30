"""Turns one reading of a Precept, Moose or corpus folder into Dagster's events and check results."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, cast

import dagster as dg

from filedge_dagster.audit.state import StateRecord
from filedge_dagster.config.entries import Entry
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.lineage.assets import AssetId
from filedge_dagster.lineage.events import AssetEvent, AssetHistory, Histories, manifest_id
from filedge_dagster.lineage.formats import LINEAGE_FORMATS
from filedge_dagster.manifests.documents import digest_key
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.observed import ObservedFormat
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.plugin.checks import check_result, check_spec, current_findings, judge
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata
from filedge_dagster.plugin.reported import IDENTITY, ReportedEvents

Specs = Mapping[AssetId, dg.AssetSpec]
Plan = dict[AssetId, list[AssetEvent]]
"""The events to report for each asset, with parents before children, as Dagster must get them."""
_REREAD_AFTER = 50
"""A run that reports more events for an asset reads them back, which spares the next run that time."""


@dataclass(frozen=True)
class ObservedNodes(StateRecord):
    """For each Moose node, a digest of the metadata that its page shows, followed by that metadata's keys."""

    kind = "observed_nodes"

    by_node: dict[str, list[str]] = field(default_factory=dict)


def check_specs(entry: Entry, specs: Specs) -> dict[AssetId, list[dg.AssetCheckSpec]]:
    names = {
        "manifest": [*LINEAGE_FORMATS[entry.kind].checks, *(["arrivals"] if entry.expect_every else [])],
        "workflow": ["verified"],
        "database": ["verified"],
    }
    return {
        id_: [check_spec(name, spec.key) for name in names.get(id_[0], ())] for id_, spec in specs.items()
    }


class ManifestReport:
    """What a folder's manifests say about the assets in `specs`, which are those that Dagster knows."""

    def __init__(self, runner: Runner, specs: Specs, instance: dg.DagsterInstance | None) -> None:
        self.format = cast(ObservedFormat[Any], runner.format)
        self._runner, self._context = runner, runner.context
        self._specs, self._instance = specs, instance
        self._manifest = manifest_id(runner.context.name)
        self._histories: Histories = {}
        self._owners: dict[str, AssetId] = {}
        self._reported: ReportedEvents | None = None

    def read(self) -> None:
        """Checks the manifests, and records them. The caller holds the entry's lock."""
        self._runner.register(self._runner.discover())
        self._runner.load()
        self._histories = LINEAGE_FORMATS[self.format.entry.kind].histories(self.format)
        known = self._histories.keys() & self._specs.keys()
        self._owners = {path: id_ for id_ in known for path in self._histories[id_].paths}
        self._reported = ReportedEvents(self._instance, self._context) if self._instance else None

    def findings(self) -> list[Finding]:
        """Returns the findings that stand, with any outage."""

        def standing() -> list[Finding]:
            with self._context.reading() as session:
                return session.findings.standing()

        return current_findings(self._runner, standing)

    def owner(self, finding: Finding) -> AssetId:
        """Returns the asset whose check shows a finding: its workflow or database, or else `manifest`."""
        return self._owners.get(finding.path, self._manifest)

    def broken(self) -> set[AssetId]:
        """Returns the assets that have an error, with the writes of such workflows."""
        owners = set(map(self.owner, errors_in(self.findings())))
        return owners.union(
            id_ for id_ in self._specs if id_[0] == "write" and ("workflow", *id_[1:3]) in owners
        )

    def plan(self, selected: Collection[dg.AssetKey], *, repeat_current: bool) -> Plan:
        """Returns the events that Dagster lacks. With `repeat_current`, an idle asset repeats its state."""
        ids = {spec.key: id_ for id_, spec in self._specs.items()}
        parents = {spec.key: [dep.asset_key for dep in spec.deps] for spec in self._specs.values()}
        order = [key for key in TopologicalSorter(parents).static_order() if key in ids and key in selected]
        histories = self._histories | (
            {self._manifest: AssetHistory()} if self._manifest in self.broken() else {}
        )
        return {
            ids[key]: self._unreported(key, histories.get(ids[key], AssetHistory()), repeat_current)
            for key in order
        }

    def last_materialization(self, id_: AssetId) -> AssetEvent | None:
        history = self._histories.get(id_, AssetHistory())
        return history.current or next((e for e in reversed(history.events) if not e.failure), None)

    def source_events(self, plan: Plan, specs: Specs) -> list[dg.AssetMaterialization]:
        """Returns an event for each source that has delivered, with its last delivery in the plan."""
        last = {
            id_: facts for own in plan.values() for event in own for id_, facts in event.deliveries().items()
        }
        return [
            dg.AssetMaterialization(specs[id_].key, metadata=to_metadata(last[id_]))
            for id_ in last
            if id_ in specs
        ]

    def events(self, plan: Plan, *, as_outputs: bool) -> Iterator[Any]:
        """Yields the planned events. With `as_outputs`, each asset's last one is a step's output."""
        for id_, events in plan.items():
            key = self._specs[id_].key
            last = max((place for place, event in enumerate(events) if not event.failure), default=None)
            for place, event in enumerate(events):
                metadata = to_metadata({**event.metadata(), IDENTITY: event.id})
                version = plain_text(event.data_version or event.id)
                if event.failure:
                    yield dg.AssetObservation(key, markdown_text(event.failure), metadata)
                elif as_outputs and place == last:
                    data_version = dg.DataVersion(version)
                    yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=data_version)
                else:
                    yield dg.AssetMaterialization(
                        key, metadata=metadata, tags={"dagster/data_version": version}
                    )
            if self._reported and len(events) > _REREAD_AFTER:
                self._reported.ids(key)
        if self._reported:
            self._reported.save()

    def node_observations(self, specs: Specs) -> Iterator[dg.AssetObservation]:
        """Yields an observation for each Moose node that has changed, since its page shows the latest one.

        A node that is seen for the first time gets one only if it is sensitive: Dagster takes 10 ms for each.
        """
        if not (states := LINEAGE_FORMATS[self.format.entry.kind].node_states(self.format)):
            return
        with self._context.reading() as session:
            before = session.state.get(ObservedNodes).by_node
        after = {}
        for id_ in (id_ for id_ in states if id_ in specs):
            state, (digest, *labels) = states[id_], before.get(id_[2], [""])
            labels = list(
                dict.fromkeys([*labels, *(k for k, v in state.metadata.items() if v not in (None, [], {}))])
            )
            after[id_[2]] = [digest_key(state.metadata), *labels]
            if digest != after[id_[2]][0] and (digest or state.is_sensitive):
                # A key that is left out would show the value from the node's definition.
                facts = dict.fromkeys(map(plain_text, labels), "none") | to_metadata(state.metadata)
                yield dg.AssetObservation(specs[id_].key, metadata=facts)
        with self._context.writing() as session:
            session.state.update(ObservedNodes, by_node=after)

    def check_results(self, run: RunContext | None) -> Iterator[dg.AssetCheckResult]:
        """Yields the result of every check. With `run`, they name the repairs that apply."""
        findings, by_owner = self.findings(), defaultdict(list)
        for finding in findings:
            by_owner[self.owner(finding)].append(finding)
        error = self._context.result.error
        outage = [finding for finding in findings if error and finding.code == error.code]
        for id_, checks in check_specs(self.format.entry, self._specs).items():
            names = [check.name for check in checks]
            for check in checks:
                if outage:
                    yield check_result(check.asset_key, check.name, outage, run)
                elif doubt := self._doubt(id_, check.name, by_owner[id_]):
                    yield check_result(check.asset_key, check.name, doubt, run)
                else:
                    yield judge(check.asset_key, check.name, by_owner[id_], names, run)

    def _doubt(self, id_: AssetId, check: str, findings: Sequence[Finding]) -> list[Finding]:
        """Returns what a check shows if it has nothing sound to judge by."""
        if id_ not in self._histories:
            cause = f"no sound manifest in the folder describes this {id_[0]} any more"
            remedy = "If it was renamed or removed, reload the code location"
            return [Finding.warning("cannot_verify", id_[2], f"{cause}. {remedy}")]
        if check == "privacy" and not self._histories[id_].current:
            cause = "this check cannot judge until the manifest is mended"
            exposures = [finding for finding in findings if finding.code == "pii_exposed"]
            path = self._context.folder.locate(self.format.reading.path)
            return [*exposures, Finding.warning("cannot_verify", path, cause)]
        return []

    def _unreported(self, key: dg.AssetKey, history: AssetHistory, repeat_current: bool) -> list[AssetEvent]:
        current, stored, observed = history.current, [], set()
        if self._reported and (history.events or current):
            stored = self._reported.ids(key)
            if any(event.failure for event in history.events):
                observed = set(self._reported.ids(key, observations=True))
        known = set(stored)
        fresh = [e for e in history.events if plain_text(e.id) not in (observed if e.failure else known)]
        latest = plain_text(fresh[-1].id) if fresh else next(iter(stored), None)
        if current and (latest != plain_text(current.id) or (repeat_current and not fresh)):
            fresh.append(current)
        return fresh
