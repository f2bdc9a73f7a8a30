"""Reads a sidecar, and checks its claims against the file beside it."""

import json
import re
from typing import Any, NamedTuple

from pydantic import ValidationError

from filedge_dagster.config.limits import Limits
from filedge_dagster.core.documents import MALFORMED, decode, parse_json
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.masking import redact_json
from filedge_dagster.core.provenance import SIDECAR_SUFFIX, Provenance
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests.sidecar.model import Event, ManifestFacet, Statistics

FALSE_CLAIMS = frozenset(
    {"record_count_mismatch", "size_mismatch", "content_hash_mismatch", "run_not_successful"}
)
"""The codes of a sidecar that its file contradicts, or whose run did not succeed. They fail the file under
`source_manifest: optional` too."""

_VERSIONS = (None, "1", 1)


class Verdict(NamedTuple):
    """What a sidecar says, and what is wrong with it. The number of records is checked once it is known."""

    provenance: Provenance
    findings: list[Finding]


def missing(folder: Folder, path: str) -> Verdict:
    where = folder.locate(path + SIDECAR_SUFFIX)
    return Verdict(Provenance(), [Finding.error("manifest_missing", where, "there is no sidecar")])


def check_sidecar(folder: Folder, path: str, limits: Limits, facts: tuple[str, int] | None) -> Verdict:
    """Check the sidecar of the data file at `path`, whose SHA-256 and size are `facts`."""
    where = folder.locate(path + SIDECAR_SUFFIX)
    verdict = Verdict(Provenance(), [])
    try:
        text = decode(folder.read(path + SIDECAR_SUFFIX, limits.sidecar_bytes), where)
        verdict.provenance.payload = redact_json(text).replace("\0", "\\u0000")
        try:
            event = _parse(parse_json(text, where, limits), where, verdict.provenance)
        finally:
            if verdict.provenance.payload != text or "\\" in text:  # An escape can hide a credential.
                _remove_credentials(verdict.provenance)
    except FileNotFoundError:
        return missing(folder, path)
    except OSError as error:
        verdict.findings.append(Finding.error("manifest_unreadable", where, error.strerror or str(error)))
    except BadInput as error:
        verdict.findings.append(Finding.from_error(error, where))
    else:
        verdict.findings.extend(_check_claims(event, verdict.provenance, path, where, facts))
    return verdict


def _parse(document: Any, where: str, provenance: Provenance) -> Event:
    """Fills `provenance` as far as the document allows, so that a broken sidecar still names its owner."""
    if not isinstance(document, dict):
        raise BadInput(MALFORMED, f"{where}: must be a JSON object")
    provenance.source_type = _text(document, "job", "namespace")
    provenance.source_name = _text(document, "job", "name")
    provenance.producer = _text(document, "producer")
    provenance.external_run_id = _text(document, "run", "runId")
    version = _at(document, "run", "facets", "_filedgeManifest", "manifest_version")
    if version not in _VERSIONS or version is True:
        cause = f"manifest_version is {json.dumps(version)[:40]}; only 1 is supported"
        raise BadInput("manifest_unsupported_version", f"{where}: {cause}")
    try:
        event = Event.model_validate(document)
    except ValidationError as error:
        raise _explain(error, where) from None
    ranges = (i.facets["_sourceRange"] for i in event.inputs or () if i.facets and "_sourceRange" in i.facets)
    span = next((span for span in ranges if span is not None), None)
    if span is not None and not isinstance(span, dict):
        raise BadInput("manifest_invalid_source_range", f"{where}: _sourceRange must be a JSON object")
    facet = _facet(event)
    provenance.manifest_version = "1"
    provenance.started_at, provenance.finished_at = facet.started_at, event.event_time
    provenance.record_count = facet.record_count
    provenance.source_range = span
    return event


def _check_claims(
    event: Event, provenance: Provenance, path: str, where: str, facts: tuple[str, int] | None
) -> list[Finding]:
    findings = []
    if (outcome := (event.event_type or "").strip().upper()) in ("FAIL", "ABORT"):
        findings.append(Finding.error("run_not_successful", where, f"eventType is {outcome}"))
    if event.event_time and not provenance.event_time:
        findings.append(Finding.warning("cannot_verify", where, "eventTime is not an ISO 8601 time"))
    statistics = _statistics(event, path)
    provenance.output_rows = statistics.rows if statistics else None
    if facts is None:
        return findings
    content_hash, size = facts
    if statistics and statistics.size is not None and statistics.size != size:
        cause = f"size is {statistics.size}, but the file has {size} bytes"
        findings.append(Finding.error("size_mismatch", where, cause))
    claimed = _facet(event).content_sha256
    if claimed is not None and claimed.strip().lower().removeprefix("sha256:") != content_hash:
        cause = f"content_sha256 is {claimed[:80]}, but the file's is {content_hash}"
        findings.append(Finding.error("content_hash_mismatch", where, cause))
    return findings


def _facet(event: Event) -> ManifestFacet:
    return (event.run and event.run.facets and event.run.facets.manifest) or ManifestFacet()


def _statistics(event: Event, path: str) -> Statistics | None:
    """The claims about this file: those of the output that names it, or of the only output."""
    outputs = event.outputs or []
    if len(outputs) > 1:
        name = path.rpartition("/")[2]
        outputs = [output for output in outputs if re.split(r"[/\\]", output.name or "")[-1] == name]
    if len(outputs) > 1:
        outputs = [output for output in outputs if f"/{output.name}".endswith(f"/{path}")]
    return outputs[0].statistics if len(outputs) == 1 else None


def _explain(error: ValidationError, where: str) -> BadInput:
    problems = error.errors()
    if in_job := [problem for problem in problems if problem["loc"][0] == "job"]:
        fields = [f"job.{p['loc'][1]}" for p in in_job if len(p["loc"]) > 1] or ["job.namespace", "job.name"]
        return BadInput("manifest_missing_required_field", f"{where}: needs text in {' and '.join(fields)}")
    place = ".".join(map(str, problems[0]["loc"]))
    cause = "must be a JSON object" if problems[0]["type"] == "model_type" else problems[0]["msg"]
    return BadInput("manifest_inconsistent", f"{where}: {place}: {cause.removeprefix('Value error, ')}")


def _remove_credentials(provenance: Provenance) -> None:
    for name in ("source_type", "source_name", "producer", "external_run_id"):
        setattr(provenance, name, (text := getattr(provenance, name)) and redact(text))
    if span := provenance.source_range:
        # Cursors stay as they are: they must chain, and a page token is no credential.
        cursors = {key: span[key] for key in ("cursor_start", "cursor_end") if key in span}
        provenance.source_range = json.loads(redact_json(json.dumps(span))) | cursors


def _at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _text(document: Any, *keys: str) -> str | None:
    value = _at(document, *keys)
    return str(value) if isinstance(value, (str, int, float)) else None
