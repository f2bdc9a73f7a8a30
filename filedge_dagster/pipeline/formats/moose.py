"""The format of Moose entries: one lineage manifest."""

from filedge_dagster.audit.state import ArrivingTags
from filedge_dagster.config.observed import Moose
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import moose
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat


class MooseFormat(ObservedFormat[Moose]):
    reading: "moose.MooseGraph | None" = None

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        self.reading = lineage = moose.read(folder, listing, self.entry.limits)
        owner = Provenance("1", "moose", lineage.namespace or self.context.name, "moose")
        with self.context.reading() as session:
            arriving = session.state.get(ArrivingTags).by_node
        findings = lineage.faults + lineage.privacy(arriving).findings
        return Observation([(lineage.manifest, owner)] if lineage.manifest else [], findings)
