"""Reads a sidecar, and checks its claims against the file beside it."""

import json
import re
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import MALFORMED_JSON, parse_json, read_within
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import is_plainly_harmless, mask, mask_json
from filedge_dagster.core.provenance import SIDECAR_SUFFIX, Provenance
from filedge_dagster.manifests.claims import Claims
from filedge_dagster.manifests.documents import digest_key
from filedge_dagster.manifests.sidecar.model import Count, SidecarEvent

_COUNT: TypeAdapter[int] = TypeAdapter(Count, config={"defer_build": True})
_VERSIONS = (None, "1", 1)
# RUNNING is not among them: Spark reports a finished write's statistics on such an event.
_NOT_SUCCESSFUL = {"START": "has only started", "FAIL": "failed", "ABORT": "was stopped"}


class SidecarCheck(NamedTuple):
    """What a sidecar says, and what is wrong with it. Its record count is compared later."""

    provenance: Provenance
    findings: list[Finding]


def missing(folder: Folder, path: str) -> SidecarCheck:
    where = folder.locate(path + SIDECAR_SUFFIX)
    return SidecarCheck(Provenance(), [Finding.error("manifest_missing", where, "there is no sidecar")])


def check_sidecar(folder: Folder, path: str, limits: Limits, facts: tuple[str, int] | None) -> SidecarCheck:
    """Reads the sidecar of the data file at `path`, and compares it with that file's SHA-256 and size."""
    where = folder.locate(path + SIDECAR_SUFFIX)
    provenance, findings = check = SidecarCheck(Provenance(), [])
    content = document = None
    try:
        content = read_within(folder, path + SIDECAR_SUFFIX, limits, "sidecar_bytes")
        text = decode(content, where, MALFORMED_JSON)
        try:
            document = parse_json(text, where, limits)
        finally:
            is_harmless = document is not None and is_plainly_harmless(text)
            provenance.payload = text if is_harmless else mask_json(text).replace("\0", "\\u0000")
        _fill_provenance(document if provenance.payload == text else mask(document), where, provenance)
    except FileNotFoundError:
        return missing(folder, path)
    except OSError as error:
        findings.append(Finding.error("manifest_unreadable", where, error.strerror or str(error)))
    except BadInput as error:
        findings.append(Finding.from_error(error, where, digest_key(content)))
    if provenance.finished_at and not provenance.event_time:
        findings.append(Finding.warning("cannot_verify", where, "eventTime is not an ISO 8601 time"))
    if (event_type := (text_at(document, "eventType") or "").strip().upper()) in _NOT_SUCCESSFUL:
        cause = f"eventType is {event_type}, so its run {_NOT_SUCCESSFUL[event_type]}"
        findings.append(Finding.error("run_not_successful", where, cause, digest_key(content)))
    claims = read_claims(document, path)
    provenance.record_count, provenance.output_rows = claims.record_count, claims.output_rows
    if facts:
        findings += claims.compare(where, sha256=facts[0], size=facts[1])
    return check


def read_claims(document: Any, path: str) -> Claims:
    """Returns what a sidecar claims about the data file at `path`, even if its other fields are invalid."""
    facet = value_at(document, "run", "facets", "_filedgeManifest")
    statistics = _statistics(own_output(document, path))
    if (_count(statistics, "fileCount") or 1) > 1:  # The totals of a dataset say nothing about one part.
        statistics = None
    rows, size = _count(statistics, "rowCount"), _count(statistics, "size")
    return Claims(_count(facet, "record_count"), rows, size, text_at(facet, "content_sha256"))


def _fill_provenance(document: Any, where: str, provenance: Provenance) -> None:
    """Fills `provenance` as far as the document allows, so that an invalid sidecar still names its source."""
    if not isinstance(document, dict):
        raise BadInput(MALFORMED_JSON, f"{where}: must be a JSON object")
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


def _explain(error: ValidationError, where: str) -> BadInput:
    problems = error.errors()
    if in_job := [problem for problem in problems if problem["loc"][0] == "job"]:
        fields = [f"job.{p['loc'][1]}" for p in in_job if len(p["loc"]) > 1] or ["job.namespace", "job.name"]
        return BadInput("manifest_missing_required_field", f"{where}: needs text in {' and '.join(fields)}")
    place = ".".join(map(str, problems[0]["loc"]))
    cause = "must be a JSON object" if problems[0]["type"] == "model_type" else problems[0]["msg"]
    return BadInput("manifest_inconsistent", f"{where}: {place}: {cause.removeprefix('Value error, ')}")


def value_at(document: Any, *keys: str) -> Any:
    try:
        for key in keys:
            document = document.get(key)
    except AttributeError:  # It is no object.
        return None
    return document


def text_at(document: Any, *keys: str) -> str | None:
    value = value_at(document, *keys)
    return str(value) if type(value) in (str, int, float) else None


def own_output(document: Any, path: str) -> Any:
    """Returns the only output, or else the one that names the file."""
    outputs = value_at(document, "outputs")
    if type(outputs) is list and len(outputs) == 1:
        return outputs[0]
    named = [(text_at(output, "name") or "", output) for output in outputs] if type(outputs) is list else []
    if len(named) > 1:
        named = [pair for pair in named if re.split(r"[/\\]", pair[0])[-1] == path.rpartition("/")[2]]
    if len(named) > 1:
        named = [pair for pair in named if f"/{pair[0]}".endswith(f"/{path}")]
    return named[0][1] if len(named) == 1 else None


def _statistics(output: Any) -> Any:
    return value_at(output, "outputFacets", "outputStatistics") or value_at(
        output, "facets", "outputStatistics"
    )


def _count(document: Any, key: str) -> int | None:
    value = value_at(document, key)
    if value is None or (type(value) is int and 0 <= value < 2**63):
        return value
    try:
        return _COUNT.validate_python(value)
    except ValidationError:
        return None
