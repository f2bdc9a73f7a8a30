"""One run of a corpus entry."""

from collections.abc import Sequence
from typing import Any

from filedge_dagster.config.entries import Corpus
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.ingest.observed.engine import Observation, ObservingEngine
from filedge_dagster.manifests import corpus
from filedge_dagster.storage import open_folder

NAMES_KEPT = 200


class CorpusEngine(ObservingEngine[Corpus]):
    reading: "corpus.Reading | None" = None

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        documents = open_folder(self.entry.documents_dir) if self.entry.documents_dir else None
        self.reading = reading = corpus.read(folder, listing, self.entry.limits, documents)
        manifests, findings, memos = [], list(reading.findings), {}
        for database, ingestions in reading.databases.items():
            for ingestion in ingestions:
                finished = ingestion.extracted_at.isoformat() if ingestion.extracted_at else None
                owner = Provenance(
                    "1", "corpus", database, finished_at=finished, record_count=len(ingestion.documents)
                )
                manifests += [(raw, owner) for raw in ingestion.manifests]
            if sound := [ingestion for ingestion in ingestions if ingestion.ok]:
                memos[f"corpus {database}"] = memo = self._compare(self.memo(database), sound)
                findings += [Finding(**found) for found in memo["changes"][identity(sound[-1])]["findings"]]
        return Observation(manifests, [*dict.fromkeys(findings)], memos)

    def memo(self, database: str) -> dict[str, Any]:
        """The newest ingestion's documents, and what each ingestion changed: pairs are often overwritten."""
        with self.run.reading() as books:
            return books.memos.get(f"corpus {database}") or {"snapshot": None, "changes": {}}

    def _compare(self, memo: dict[str, Any], ingestions: Sequence["corpus.Ingestion"]) -> dict[str, Any]:
        """Compare each new ingestion with the one before, which it may have overwritten."""
        known, changes = memo["changes"], {}
        first_new = max(
            (n + 1 for n, ingestion in enumerate(ingestions) if identity(ingestion) in known), default=0
        )
        for n, ingestion in enumerate(ingestions):
            if (found := known.get(identity(ingestion))) is None:
                earlier = (
                    memo["snapshot"] if n == first_new else corpus.snapshot(ingestions[n - 1]) if n else None
                )
                found = _changes(corpus.diff(earlier, ingestion))
            changes[identity(ingestion)] = found
        newest = corpus.snapshot(ingestions[-1]) if first_new < len(ingestions) else memo["snapshot"]
        return {"snapshot": newest, "changes": changes}


def _changes(difference: "corpus.Diff") -> dict[str, Any]:
    lists = {key: names for key, names in difference.as_json().items() if key != "substrate_changed"}
    return {
        "counts": {key: len(names) for key, names in lists.items()},
        "documents": {key: names[:NAMES_KEPT] for key, names in lists.items()},
        "substrate_changed": difference.substrate_changed,
        "findings": [finding.as_json() for finding in difference.findings],
    }


def identity(ingestion: "corpus.Ingestion") -> str:
    return "".join(raw.sha256[:12] for raw in ingestion.manifests)
