"""One run of a Moose entry."""

from collections.abc import Iterable, Mapping

from filedge_dagster.config.entries import Moose
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.ingest.observed.engine import Observation, ObservingEngine
from filedge_dagster.manifests import moose

ARRIVING = "arriving tags"


class MooseEngine(ObservingEngine[Moose]):
    lineage: "moose.Lineage | None" = None
    arriving: Mapping[str, Iterable[str]] | None = None
    """The privacy tags that reach its nodes over links. Without a graph at hand, those last known."""

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        self.lineage = lineage = moose.read(folder, listing, self.entry.limits)
        owner = Provenance("1", "moose", lineage.namespace or self.run.name, "moose")
        if self.arriving is None:
            with self.run.reading() as books:
                arriving = books.memos.get(ARRIVING) or {}
        else:
            arriving = {node: sorted(tags) for node, tags in self.arriving.items()}
        findings = lineage.faults + lineage.privacy(arriving).findings
        return Observation(
            [(lineage.manifest, owner)] if lineage.manifest else [], findings, {ARRIVING: arriving}
        )
