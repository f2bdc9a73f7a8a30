"""The format of corpus entries: a pair of manifests for each ingestion into a database."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from filedge_dagster.audit.state import CorpusHistory
from filedge_dagster.config.observed import Corpus
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import corpus
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat
from filedge_dagster.storage import open_folder

NAMES_KEPT = 200


class CorpusFormat(ObservedFormat[Corpus]):
    reading: "corpus.CorpusManifests | None" = None

    def observe(self, folder: Folder, listing: Listing) -> Observation:
        documents = open_folder(self.entry.documents_dir) if self.entry.documents_dir else None
        self.reading = reading = corpus.read(
            folder, listing, self.entry.limits, documents, encoding=self.entry.encoding
        )
        manifests, findings, state = [], list(reading.findings), []
        for database, ingestions in reading.databases.items():
            for ingestion in ingestions:
                finished = ingestion.extracted_at.isoformat() if ingestion.extracted_at else None
                owner = Provenance(
                    "1", "corpus", database, finished_at=finished, record_count=len(ingestion.documents)
                )
                manifests += [(raw, owner) for raw in ingestion.manifests]
            if sound := [ingestion for ingestion in ingestions if ingestion.ok]:
                history = self._compare(self.history(database), sound)
                state.append((history, database))
                findings += [Finding(**found) for found in history.changes[identity(sound[-1])]["findings"]]
        return Observation(manifests, [*dict.fromkeys(findings)], state)

    def history(self, database: str) -> CorpusHistory:
        """The newest ingestion's documents, and what each ingestion changed: pairs are often overwritten."""
        with self.context.reading() as session:
            return session.state.get(CorpusHistory, database)

    def _compare(self, history: CorpusHistory, ingestions: Sequence["corpus.Ingestion"]) -> CorpusHistory:
        """Compare each new ingestion with the one before, which it may have overwritten."""
        known, changes = history.changes, {}
        first_new = max(
            (n + 1 for n, ingestion in enumerate(ingestions) if identity(ingestion) in known), default=0
        )
        for n, ingestion in enumerate(ingestions):
            if (found := known.get(identity(ingestion))) is None:
                earlier = (
                    history.snapshot if n == first_new else corpus.snapshot(ingestions[n - 1]) if n else None
                )
                found = _changes(corpus.diff(earlier, ingestion))
            changes[identity(ingestion)] = found
        newest = corpus.snapshot(ingestions[-1]) if first_new < len(ingestions) else history.snapshot
        return CorpusHistory(newest, changes)


def _changes(difference: "corpus.IngestionDiff") -> dict[str, Any]:
    lists = {key: names for key, names in difference.as_json().items() if key != "substrate_changed"}
    return {
        "counts": {key: len(names) for key, names in lists.items()},
        "documents": {key: names[:NAMES_KEPT] for key, names in lists.items()},
        "substrate_changed": difference.substrate_changed,
        "findings": list(map(asdict, difference.findings)),
    }


def identity(ingestion: "corpus.Ingestion") -> str:
    return "".join(raw.sha256[:12] for raw in ingestion.manifests)
