"""Reads a folder of corpus manifests."""

from dataclasses import dataclass, replace
from typing import Any

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.corpus import detect
from filedge_dagster.manifests.corpus.changes import substrate_warning
from filedge_dagster.manifests.corpus.hashing import check_documents
from filedge_dagster.manifests.corpus.ingestion import Ingestion, database_of, load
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
    pairs = list(detect.pairs(listing).values())
    found = for_each(folder, lambda pair: read_pair(folder, listing, pair, limits, encoding), pairs)
    return assemble(sorted(filter(None, found), key=lambda one: age(one, listing)), documents_dir)


def read_pair(
    folder: Folder, listing: Listing, pair: detect.Pair, limits: Limits, encoding: str | None
) -> Ingestion | None:
    """Reads a CSV and its YAML. Returns None if they are no corpus manifest."""
    return load(folder, *pair, limits, encoding) if _is_ours(folder, listing, pair, encoding) else None


def database_names(folder: Folder, listing: Listing, limits: Limits, encoding: str | None) -> list[str]:
    """Returns the names of the folder's databases, without reading their documents."""

    def name_of(pair: detect.Pair) -> str | None:
        return database_of(folder, *pair, limits) if _is_ours(folder, listing, pair, encoding) else None

    return sorted(set(filter(None, for_each(folder, name_of, list(detect.pairs(listing).values())))))


def age(ingestion: Ingestion, listing: Listing) -> tuple[float, float, str]:
    """Returns what orders ingestions from the oldest to the newest."""
    paths = (raw.path for raw in ingestion.manifests)
    modified = next((listing.files[path].modified for path in paths if path in listing.files), 0)
    extracted = ingestion.extracted_at.timestamp() if ingestion.extracted_at else modified
    return extracted, modified, ingestion.path


def _is_ours(folder: Folder, listing: Listing, pair: detect.Pair, encoding: str | None) -> bool:
    return pair[0] in listing.unsafe_links or detect.is_manifest(folder, *pair, encoding)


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
            findings += substrate_warning(sound[-2].substrate_digest, sound[-2].substrate, sound[-1])
    return CorpusManifests(databases, findings, hashed)
