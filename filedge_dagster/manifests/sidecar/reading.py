"""Reads a sidecar, and checks its claims against the file beside it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import ValidationError

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import MALFORMED, parse_json, read_within
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask, mask_json
from filedge_dagster.core.provenance import SIDECAR_SUFFIX, Provenance
from filedge_dagster.manifests.sidecar.claims import Claims, read_claims, text_at, value_at
from filedge_dagster.manifests.sidecar.model import SidecarEvent

FALSE_CLAIMS = frozenset(
    {"record_count_mismatch", "size_mismatch", "content_hash_mismatch", "run_not_successful"}
)
"""The codes of a sidecar that its file contradicts, or whose run did not succeed. They fail the file under
`source_manifest: optional` too."""

_VERSIONS = (None, "1", 1)
# RUNNING is not among them: Spark reports a finished write's statistics on such an event.
_NOT_SUCCESSFUL = {"START": "has only started", "FAIL": "failed", "ABORT": "was stopped"}


class SidecarCheck(NamedTuple):
    """What a sidecar says, and what is wrong with it. The number of records is checked once it is known."""

    provenance: Provenance
    findings: list[Finding]


def missing(folder: Folder, path: str) -> SidecarCheck:
    where = folder.locate(path + SIDECAR_SUFFIX)
    return SidecarCheck(Provenance(), [Finding.error("manifest_missing", where, "there is no sidecar")])


def check_sidecar(folder: Folder, path: str, limits: Limits, facts: tuple[str, int] | None) -> SidecarCheck:
    """Check the sidecar of the data file at `path`, whose SHA-256 and size are `facts`."""
    where = folder.locate(path + SIDECAR_SUFFIX)
    provenance, findings = verdict = SidecarCheck(Provenance(), [])
    claims = None
    try:
        text = decode(read_within(folder, path + SIDECAR_SUFFIX, limits, "sidecar_bytes"), where)
        provenance.payload = mask_json(text).replace("\0", "\\u0000")
        document = parse_json(text, where, limits)
        claims = read_claims(document, path)
        _fill_provenance(document if provenance.payload == text else mask(document), where, provenance)
    except FileNotFoundError:
        return missing(folder, path)
    except OSError as error:
        findings.append(Finding.error("manifest_unreadable", where, error.strerror or str(error)))
    except BadInput as error:
        findings.append(Finding.from_error(error, where))
    if provenance.finished_at and not provenance.event_time:
        findings.append(Finding.warning("cannot_verify", where, "eventTime is not an ISO 8601 time"))
    if claims:
        provenance.record_count, provenance.output_rows = claims.record_count, claims.output_rows
        findings += _check_claims(claims, where, facts)
    return verdict


def _fill_provenance(document: Any, where: str, provenance: Provenance) -> None:
    """Fill `provenance` as far as the document allows, so that a broken sidecar still names its owner."""
    if not isinstance(document, dict):
        raise BadInput(MALFORMED, f"{where}: must be a JSON object")
    provenance.source_type = text_at(document, "job", "namespace")
    provenance.source_name = text_at(document, "job", "name")
    provenance.producer = text_at(document, "producer")
    provenance.external_run_id = text_at(document, "run", "runId")
    version = value_at(document, "run", "facets", "_filedgeManifest", "manifest_version")
    if version not in _VERSIONS or version is True:
        cause = f"manifest_version is {json.dumps(version)[:40]}; only 1 is supported"
        raise BadInput("manifest_unsupported_version", f"{where}: {cause}")
    try:
        event = SidecarEvent.model_validate(document)
    except ValidationError as error:
        raise _explain(error, where) from None
    ranges = (i.facets["_sourceRange"] for i in event.inputs or () if i.facets and "_sourceRange" in i.facets)
    span = next((span for span in ranges if span is not None), None)
    if span is not None and not isinstance(span, dict):
        raise BadInput("manifest_invalid_source_range", f"{where}: _sourceRange must be a JSON object")
    provenance.manifest_version = "1"
    provenance.started_at = text_at(document, "run", "facets", "_filedgeManifest", "started_at")
    provenance.finished_at = event.event_time
    provenance.source_range = span


def _check_claims(claims: Claims, where: str, facts: tuple[str, int] | None) -> Iterator[Finding]:
    if claims.event_type in _NOT_SUCCESSFUL:
        cause = f"eventType is {claims.event_type}, so its run {_NOT_SUCCESSFUL[claims.event_type]}"
        yield Finding.error("run_not_successful", where, cause)
    if facts is None:
        return
    content_hash, size = facts
    if claims.size not in (None, size):
        yield Finding.error("size_mismatch", where, f"size is {claims.size}, but the file has {size} bytes")
    if claims.sha256 is not None and claims.sha256.strip().lower().removeprefix("sha256:") != content_hash:
        cause = f"content_sha256 is {mask(claims.sha256)[:80]}, but the file's is {content_hash}"
        yield Finding.error("content_hash_mismatch", where, cause)


def _explain(error: ValidationError, where: str) -> BadInput:
    problems = error.errors()
    if in_job := [problem for problem in problems if problem["loc"][0] == "job"]:
        fields = [f"job.{p['loc'][1]}" for p in in_job if len(p["loc"]) > 1] or ["job.namespace", "job.name"]
        return BadInput("manifest_missing_required_field", f"{where}: needs text in {' and '.join(fields)}")
    place = ".".join(map(str, problems[0]["loc"]))
    cause = "must be a JSON object" if problems[0]["type"] == "model_type" else problems[0]["msg"]
    return BadInput("manifest_inconsistent", f"{where}: {place}: {cause.removeprefix('Value error, ')}")
