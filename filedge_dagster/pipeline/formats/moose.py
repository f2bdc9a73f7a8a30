"""The format of Moose entries: one lineage manifest."""

from collections.abc import Iterable, Mapping

from filedge_dagster.audit.state import ArrivingTags
from filedge_dagster.config.entries import Moose
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import moose
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat


class MooseFormat(ObservedFormat[Moose]):
    lineage: "moose.MooseGraph | None" = None
    arriving: Mapping[str, Iterable[str]] | None = None
    """The privacy tags that reach its nodes over links. Without a graph at hand, those last known."""

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        self.lineage = lineage = moose.read(folder, listing, self.entry.limits)
        owner = Provenance("1", "moose", lineage.namespace or self.context.name, "moose")
        if self.arriving is None:
            with self.context.reading() as session:
                arriving = session.state.get(ArrivingTags).by_node
        else:
            arriving = {node: sorted(tags) for node, tags in self.arriving.items()}
        findings = lineage.faults + lineage.privacy(arriving).findings
        return Observation(
            [(lineage.manifest, owner)] if lineage.manifest else [], findings, [(ArrivingTags(arriving), "")]
        )
