"""Checks data files against their sidecars, with no audit."""

import io
from contextlib import suppress
from typing import Any, BinaryIO

from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.folder import sha256_of
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.claims import Claims, fails_file
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.storage.scan import matcher


def verify_sidecars(request: VerifyRequest) -> Verification:
    """Checks all listed data files and sidecars, or only the pair that `request.only` belongs to."""
    only, pipeline = request.only, request.pipeline
    names = {path.removesuffix(SIDECAR_SUFFIX) for path in ([only] if only else request.listing.files)}
    pattern = pipeline.file_pattern if pipeline and pipeline.dir == request.folder.location else "**"
    paths = sorted(names if only else filter(matcher(pattern), names), key=natural_order)
    seen = [_check(request, path) for path in paths]
    if pipeline and (policy := pipeline.source_manifest) != "required":
        for sighting in seen:
            sidecar = request.folder.locate(sighting.path + SIDECAR_SUFFIX)
            sighting.findings = [
                finding if finding.path != sidecar or fails_file(finding, policy) else finding.as_warning()
                for finding in sighting.findings
                if only or finding.code != "manifest_missing"  # A named file must not look checked.
            ]
    findings = [finding for sighting in seen for finding in sighting.findings]
    sound = [sighting for sighting in seen if sighting.content_hash and not sighting.problem]
    findings += [notice.finding for notice in Chains(sound).notices()]
    summary: dict[str, Any] = {"files": len(seen), "sound": len(sound)}
    summary["sources"] = sorted({source for sighting in seen if (source := sighting.provenance.source)})
    if only:
        summary |= {
            "content_hash": seen[0].content_hash or None,
            "source_manifest": seen[0].provenance.as_json(),
        }
    return Verification("sidecar", summary, findings)


def _check(request: VerifyRequest, path: str) -> Sighting:
    folder, limits = request.folder, request.limits
    sighting, where = Sighting(path, "", None, now()), folder.locate(path)
    if path not in request.listing.files:
        sighting.provenance, sighting.findings = check_sidecar(folder, path, limits, None)
        sighting.findings.append(Finding.warning("file_missing", where, "its sidecar is here, and it is not"))
        return sighting
    try:
        with folder.open(path) as stream:
            sighting.content_hash = sighting.delivery_id = sha256_of(stream)
            sighting.size = stream.seek(0, io.SEEK_END)
            facts = sighting.content_hash, sighting.size
            sighting.provenance, sighting.findings = check_sidecar(folder, path, limits, facts)
            if (claims := Claims.of(sighting.provenance)) != Claims():
                if (records := _records(path, stream, request.pipeline, limits)) is None:
                    cause = "its records cannot be counted"
                    sighting.findings.append(Finding.warning("cannot_verify", where, cause))
                sighting.findings += claims.compare(where + SIDECAR_SUFFIX, records=records)
    except BadInput as error:
        sighting.findings.append(Finding.from_error(error, path))
    except OSError as error:
        sighting.findings.append(Finding.error("file_unreadable", where, error.strerror or str(error)))
    return sighting


def _records(path: str, stream: BinaryIO, pipeline: Pipeline | None, limits: Limits) -> int | None:
    """Counts a file's records with the pipeline's settings or, if they do not fit it, with detected ones."""
    from filedge_dagster.pipeline.counting import count_file

    if pipeline and pipeline.format and pipeline.columns:
        with suppress(BadInput, ConfigError):
            stream.seek(0)
            return count_file(path, stream, pipeline, limits)
    stream.seek(0)
    return count_file(path, stream, None, limits)
