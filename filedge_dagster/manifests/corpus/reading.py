"""Reads a folder of corpus manifests."""

from dataclasses import dataclass, replace
from typing import Any

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.corpus import detect
from filedge_dagster.manifests.corpus.changes import substrate_warning
from filedge_dagster.manifests.corpus.hashing import check_documents
from filedge_dagster.manifests.corpus.ingestion import Ingestion, load
from filedge_dagster.manifests.documents import RawManifest, for_each


@dataclass(frozen=True)
class CorpusManifests:
    """Each database's ingestions, oldest first, the refused ones too."""

    databases: dict[str, list[Ingestion]]
    findings: list[Finding]
    """The findings of all ingestions, and `substrate_changed` between a database's last two valid ones."""
    documents_hashed: int

    @property
    def manifests(self) -> list[RawManifest]:
        return [
            raw for found in self.databases.values() for ingestion in found for raw in ingestion.manifests
        ]

    @property
    def summary(self) -> dict[str, Any]:
        """The newest ingestion's summary, with that of each database's newest if there are several."""
        latest = [found[-1].summary for found in self.databases.values()]
        nothing = {"database": None, "documents": 0, "trusted_identifiers": 0, "substrate_digest": "unknown"}
        return {
            **(latest[-1] if latest else nothing),
            "ingestions": sum(map(len, self.databases.values())),
            "documents_hashed": self.documents_hashed,
            **({"databases": latest} if len(latest) > 1 else {}),
        }


def read(
    folder: Folder,
    listing: Listing,
    limits: Limits,
    documents_dir: Folder | None = None,
    encoding: str | None = None,
) -> CorpusManifests:
    """Reads all listed pairs, ordered by `extracted_at` or else the CSV's date. There may be none.

    With `documents_dir`, the documents of each database's newest ingestion that lie in it are hashed.
    `encoding` is that of the CSV files without a byte order mark.
    """
    pairs = detect.pairs(listing)
    links = set(listing.unsafe_links)

    def load_pair(stem: str) -> Ingestion | None:
        table, sidecar = pairs[stem]
        if table in links or detect.is_manifest(folder, table, sidecar, encoding):
            return load(folder, table, sidecar, limits, encoding)
        return None

    def age(ingestion: Ingestion) -> tuple[float, float, str]:
        paths = (raw.path for raw in ingestion.manifests)
        modified = next((listing.files[path].modified for path in paths if path in listing.files), 0)
        extracted = ingestion.extracted_at.timestamp() if ingestion.extracted_at else modified
        return extracted, modified, ingestion.path

    ingestions = filter(None, for_each(folder, load_pair, list(pairs)))
    return assemble(sorted(ingestions, key=age), documents_dir)


def assemble(ingestions: list[Ingestion], documents_dir: Folder | None) -> CorpusManifests:
    databases: dict[str, list[Ingestion]] = {}
    for ingestion in ingestions:
        # Taken out and put back, so that the database with the newest ingestion comes last.
        databases[ingestion.database] = databases.pop(ingestion.database, [])
        databases[ingestion.database].append(ingestion)
    findings: list[Finding] = []
    hashed = 0
    for found in databases.values():
        if documents_dir:
            count, mismatches = check_documents(documents_dir, found[-1])
            found[-1] = replace(found[-1], findings=found[-1].findings + mismatches)
            hashed += count
        findings += [finding for ingestion in found for finding in ingestion.findings]
        sound = [ingestion for ingestion in found if ingestion.ok]
        if len(sound) > 1:
            findings += substrate_warning(sound[-2].substrate_digest, sound[-1])
    return CorpusManifests(databases, findings, hashed)
