"""One ingestion: a CSV and its YAML, read as a pair."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from filedge_dagster.core.decoding import INVALID_ENCODING, decode
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import MIB, Limits
from filedge_dagster.core.masking import mask
from filedge_dagster.core.provenance import parse_instant
from filedge_dagster.core.yaml_documents import MALFORMED_YAML, parse_yaml
from filedge_dagster.manifests.corpus.detect import stem_of
from filedge_dagster.manifests.corpus.model import CorpusDocument, parse_table
from filedge_dagster.manifests.documents import INCONSISTENT, RawManifest, capped, fetch

UNKNOWN = "unknown"
TABLE_BYTES = 512 * MIB
"""The size that a CSV may have unless `limits.manifest_bytes` is set: about three million documents."""
_FIELD_TYPES = {
    "database": ((str, int, float), "a name"),
    "documents": ((int, float), "a number"),
    "substrate": ((dict,), "a mapping"),
}
_YAML_TEXT = partial(decode, code=MALFORMED_YAML)
_REMEDY = "Save it as UTF-8, or set the entry's `encoding`. Excel's CSV is often cp1252"


@dataclass(frozen=True)
class Ingestion:
    """What could be read of a CSV and its YAML. Unless it is `ok`, documents may be missing."""

    path: str
    """The path of the CSV."""
    database: str
    documents: list[CorpusDocument]
    about: dict[str, Any]
    """The YAML, as JSON values with credentials masked."""
    substrate_digest: str
    extracted_at: datetime | None
    manifests: list[RawManifest]
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)

    @property
    def substrate(self) -> Any:
        return self.about.get("substrate")

    @cached_property
    def data_version(self) -> str:
        """A digest of the documents and the substrate, but not of URIs, order or identifiers."""
        identities = sorted({document.identity for document in self.documents})
        return hashlib.sha256(json.dumps([self.substrate_digest, identities]).encode()).hexdigest()

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "database": self.database,
            "documents": len(self.documents),
            "trusted_identifiers": sum(document.trusted for document in self.documents),
            "substrate_digest": self.substrate_digest,
            "identifiers": sum(bool(document.identifier) for document in self.documents),
            "attachments": sum(bool(document.attachment) for document in self.documents),
            "chunks": self.about.get("chunks"),
            "extracted_at": self.extracted_at and self.extracted_at.isoformat(),
            "data_version": self.data_version,
        }


def load(
    folder: Folder, table: str | None, sidecar: str | None, limits: Limits, encoding: str | None
) -> Ingestion:
    """Reads a pair, of which one half may be absent. `encoding` applies only to the CSV."""
    stem = stem_of(table or sidecar or "")
    table, sidecar = table or f"{stem}.csv", sidecar or f"{stem}.yaml"
    manifests: list[RawManifest] = []
    findings: list[Finding] = []
    about: dict[str, Any] = {}
    documents, digest = None, UNKNOWN
    try:
        as_text = partial(decode, code=INVALID_ENCODING, encoding=encoding, remedy=_REMEDY)
        is_set = "manifest_bytes" in limits.model_fields_set
        table_limits = limits if is_set else limits.model_copy(update={"manifest_bytes": TABLE_BYTES})
        manifests.append(fetch(folder, table, table_limits, as_text))
        documents = parse_table(manifests[-1], limits, findings)
    except BadInput as error:
        findings.append(_refusal(error, table, sidecar, manifests))
    try:
        manifests.append(fetch(folder, sidecar, limits, _YAML_TEXT))
        about, digest = _parse_sidecar(manifests[-1], limits)
    except BadInput as error:
        findings.append(_refusal(error, sidecar, table, manifests))
    for key, (types, expected) in _FIELD_TYPES.items():
        if type(about.get(key)) not in (*types, type(None)):
            findings.append(Finding.error(INCONSISTENT, sidecar, f"{key} must be {expected}", key))
    declared = about.get("documents")
    if documents is not None and type(declared) in (int, float) and declared != len(documents):
        cause = f"has {len(documents):,} documents, but {sidecar} declares {declared:,}"
        findings.append(Finding.error("record_count_mismatch", table, cause, f"{declared} {len(documents)}"))
    database = _name(about, stem)
    when = parse_instant(text) if isinstance(text := about.get("extracted_at"), str) else None
    return Ingestion(table, database, documents or [], about, digest, when, manifests, capped(findings))


def database_of(folder: Folder, table: str | None, sidecar: str | None, limits: Limits) -> str:
    """Returns the database that `load` would give a pair, without opening its CSV."""
    about: dict[str, Any] = {}
    if sidecar:
        with suppress(BadInput):
            about, _ = _parse_sidecar(fetch(folder, sidecar, limits, _YAML_TEXT), limits)
    return _name(about, stem_of(table or sidecar or ""))


def _name(about: dict[str, Any], stem: str) -> str:
    name = about.get("database")
    return str(name) if name and not isinstance(name, dict | list) else stem.rpartition("/")[2]


def _parse_sidecar(raw: RawManifest, limits: Limits) -> tuple[dict[str, Any], str]:
    """The YAML's values, masked, and the digest of its substrate as written."""
    try:
        about = parse_yaml(raw.original, raw.path, limits)
        if not isinstance(about, dict | None):
            raise BadInput(MALFORMED_YAML, f"{raw.path}: the top level must be a mapping")
        substrate = (about or {}).get("substrate")
        digest = hashlib.sha256(json.dumps(substrate, sort_keys=True, default=str).encode()).hexdigest()[:12]
        # The round trip refuses numbers too long to print, and spells out what databases cannot store.
        text = json.dumps(mask(about or {}), ensure_ascii=False).encode("utf-8", "replace").decode()
        values = json.loads(text.replace("\\u0000", "\\u0020"))
    except (TypeError, ValueError, OverflowError) as error:
        raise BadInput(MALFORMED_YAML, f"{raw.path}: has a key or value that JSON cannot hold") from error
    return values, digest if substrate else UNKNOWN


def _refusal(error: BadInput, path: str, other: str, read: list[RawManifest]) -> Finding:
    if error.code == "manifest_missing":
        return Finding.error(error.code, path, f"no such file, and {other} is only half of a manifest")
    return Finding.from_error(error, path, "".join(raw.sha256 for raw in read if raw.path == path))
