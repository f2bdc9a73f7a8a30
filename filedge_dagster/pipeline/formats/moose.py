"""The format of Moose entries: one lineage manifest."""

from dataclasses import asdict, dataclass, field
from typing import Any

from filedge_dagster.audit.state import ArrivingTags, StateRecord
from filedge_dagster.config.observed import Moose
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import moose
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat


@dataclass(frozen=True)
class Exposures(StateRecord):
    """The `pii_exposed` warnings of the last sound manifest.

    A broken one cannot show that they are mended.
    """

    kind = "exposures"

    findings: list[Any] = field(default_factory=list)


class MooseFormat(ObservedFormat[Moose]):
    reading: "moose.MooseGraph"
    arriving: dict[str, list[str]]
    """The privacy tags that reach each node over links."""

    def observe(self, folder: Folder, listing: Listing, recorded: dict[str, str]) -> Observation:
        self.reading = lineage = moose.read(folder, listing, self.entry.limits)
        with self.context.reading() as session:
            self.arriving = session.state.get(ArrivingTags).by_node
            earlier = session.state.get(Exposures)
        exposures = lineage.privacy(self.arriving).findings
        if errors_in(lineage.faults):
            found, state = {finding.key for finding in exposures}, earlier
            exposures += [Finding(**kept) for kept in earlier.findings if kept["key"] not in found]
        else:
            state = Exposures(list(map(asdict, exposures)))
        manifests = [lineage.manifest] if lineage.manifest else []
        owner = Provenance("1", "moose", lineage.namespace or self.context.name, "moose")
        owners = {raw.path: owner for raw in manifests}
        return Observation(owners, manifests, lineage.faults + exposures, [(state, "")])
