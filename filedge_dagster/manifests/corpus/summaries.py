"""What is kept of an ingestion once its pair is checked, so that it need not be read again."""

from dataclasses import dataclass
from typing import Any

from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Listing
from filedge_dagster.manifests.corpus.detect import Pair
from filedge_dagster.manifests.corpus.ingestion import Ingestion
from filedge_dagster.manifests.corpus.reading import age


@dataclass(frozen=True)
class IngestionSummary:
    """An ingestion without its documents."""

    path: str
    """The path of the CSV."""
    database: str
    age: tuple[float, float, str]
    signatures: dict[str, str]
    hashes: dict[str, str]
    """The SHA-256 of each file that could be read, by path, the CSV first."""
    facts: dict[str, Any]
    findings: list[Finding]
    lacks_own_yaml: bool
    """Whether the CSV overwrote another, beside which this same YAML lay."""
    changes: dict[str, Any] | None = None
    """How it differs from the ingestion before, once they have been compared."""

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)

    @property
    def identity(self) -> str:
        return "".join(sha256[:12] for sha256 in self.hashes.values())


def signatures_of(pair: Pair, listing: Listing) -> dict[str, str]:
    return {path: listing.files[path].signature for path in pair if path and path in listing.files}


def summarize(
    ingestion: Ingestion, pair: Pair, listing: Listing, earlier: IngestionSummary | None
) -> IngestionSummary:
    """Summarizes an ingestion. `earlier` is the one that its files held before."""
    signatures, hashes = signatures_of(pair, listing), {raw.path: raw.sha256 for raw in ingestion.manifests}
    return IngestionSummary(
        path=ingestion.path,
        database=ingestion.database,
        age=age(ingestion, listing),
        signatures=signatures,
        hashes=hashes,
        facts={**ingestion.summary, "substrate": ingestion.substrate},
        findings=ingestion.findings,
        lacks_own_yaml=bool(earlier and _rewritten(earlier, signatures, hashes) == ingestion.path),
    )


def awaits_other_half(new: IngestionSummary, earlier: IngestionSummary | None) -> bool:
    """Whether a pair looks as it does when its producer has written one file, and not yet the other."""
    codes = {finding.code for finding in errors_in(new.findings)}
    if earlier is None:
        return codes == {"manifest_missing"}
    if not (earlier.ok and codes <= {"record_count_mismatch"}):
        return False
    # A YAML may be edited by itself, but one with another time tells of another ingestion.
    is_later = new.facts["extracted_at"] != earlier.facts["extracted_at"] and not earlier.lacks_own_yaml
    return new.lacks_own_yaml or (is_later and bool(_rewritten(earlier, new.signatures, new.hashes)))


def _rewritten(earlier: IngestionSummary, signatures: dict[str, str], hashes: dict[str, str]) -> str | None:
    """Returns the one file of a pair that has other bytes, if the other file was not touched."""
    touched = [path for path, signature in signatures.items() if earlier.signatures.get(path) != signature]
    is_half = len(signatures) == 2 and len(touched) == 1
    return touched[0] if is_half and hashes.get(touched[0]) != earlier.hashes.get(touched[0]) else None
