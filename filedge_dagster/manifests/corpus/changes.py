"""Compares two ingestions of one database."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.corpus.ingestion import UNKNOWN, Ingestion
from filedge_dagster.manifests.corpus.model import CorpusDocument
from filedge_dagster.manifests.documents import capped


class DocumentMove(NamedTuple):
    old_uri: str
    new_uri: str


@dataclass(frozen=True)
class IngestionDiff:
    """The URIs of the documents that differ. A document with several URIs is listed under the first."""

    added: list[str]
    removed: list[str]
    changed: list[str]
    moved: list[DocumentMove]
    substrate_changed: bool
    findings: list[Finding]
    """The `substrate_changed` warning, if the substrate changed."""

    def as_json(self) -> dict[str, Any]:
        return {
            "added": self.added,
            "removed": self.removed,
            "changed": self.changed,
            "moved": [list(move) for move in self.moved],
            "substrate_changed": self.substrate_changed,
        }


def snapshot(ingestion: Ingestion) -> dict[str, Any]:
    """Returns what a later `diff` needs of an ingestion, as JSON values."""
    return {
        "version": 1,
        "data_version": ingestion.data_version,
        "substrate_digest": ingestion.substrate_digest,
        "substrate": ingestion.substrate,
        "documents": [
            [document.uri, document.sha256, document.source_url] for document in ingestion.documents
        ],
    }


def diff(earlier_snapshot: Mapping[str, Any] | None, ingestion: Ingestion) -> IngestionDiff:
    """Compares an ingestion with the snapshot of an earlier one. With no snapshot, all documents are added.

    A known hash at a new URI is a moved document. A new hash at a known source URL is a changed one.
    """
    earlier = earlier_snapshot or {"documents": [], "substrate_digest": ingestion.substrate_digest}
    before = _by_identity(CorpusDocument(*row) for row in earlier["documents"])
    after = _by_identity(ingestion.documents)
    # Where several documents share a URL, match a changed one with one that has gone.
    at_url = {
        (copy.source_url, copy.attachment): identity
        for identity in sorted(before, key=lambda identity: identity not in after)
        for copy in before[identity]
        if copy.source_url
    }
    added, changed, moved, matched = [], [], [], set()
    for identity, copies in after.items():
        known = (at_url.get((copy.source_url, copy.attachment)) for copy in copies)
        old = identity if identity in before else next(filter(None, known), None)
        if old is None:
            added.append(copies[0].uri)
            continue
        matched.add(old)
        old_uris, new_uris = {copy.uri for copy in before[old]}, {copy.uri for copy in copies}
        old_hash, new_hash = before[old][0].sha256, copies[0].sha256
        if old_hash and new_hash and old_hash != new_hash:
            changed.append(copies[0].uri)
        elif old_uris - new_uris and new_uris - old_uris:
            moved.append(DocumentMove(min(old_uris - new_uris), min(new_uris - old_uris)))
    removed = [copies[0].uri for identity, copies in before.items() if identity not in matched]
    findings = substrate_warning(earlier["substrate_digest"], earlier.get("substrate"), ingestion)
    return IngestionDiff(added, removed, changed, moved, bool(findings), findings)


def substrate_warning(earlier_digest: str, earlier: Any, ingestion: Ingestion) -> list[Finding]:
    """Returns a warning that names the settings which differ from the `earlier` substrate, if any do."""
    if earlier_digest == (digest := ingestion.substrate_digest):
        return []
    before, after = _settings(earlier), _settings(ingestion.substrate)
    # The names of models come first, since they matter most and a long message is cut short.
    names = sorted({**before, **after}, key=lambda name: (not name.endswith(("name", "model")), name))
    changes = [
        f"{name} went from {before.get(name, 'nothing')} to {after.get(name, 'nothing')}"
        for name in names
        if before.get(name) != after.get(name) and (before or earlier_digest == UNKNOWN)
    ]
    what = "; ".join(changes) or f"its digest went from {earlier_digest} to {digest}"
    cause = f"the substrate of {ingestion.database} changed: {what}"
    return capped([Finding.warning("substrate_changed", ingestion.path, cause, f"{earlier_digest} {digest}")])


def _settings(value: Any, name: str = "") -> dict[str, str]:
    """Returns the values of nested mappings as text, by their dotted names."""
    if not isinstance(value, dict):
        return {name: str(value)} if name else {}
    below = (_settings(item, f"{name}.{key}" if name else key) for key, item in value.items())
    return {key: text for settings in below for key, text in settings.items()}


def _by_identity(documents: Iterable[CorpusDocument]) -> dict[tuple[str, str, str], list[CorpusDocument]]:
    groups = defaultdict(list)
    for document in documents:
        groups[document.identity].append(document)
    return groups
