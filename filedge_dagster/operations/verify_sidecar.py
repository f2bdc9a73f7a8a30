"""Checks data files against their sidecars, with no audit."""

import hashlib
from contextlib import suppress
from typing import Any, BinaryIO

from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.completeness.ranges import Chains
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.sidecar.reading import FALSE_CLAIMS, check_sidecar
from filedge_dagster.storage.scan import matcher


def verify_sidecars(
    folder: Folder, listing: Listing, limits: Limits, only: str | None, pipeline: Pipeline | None
) -> Verification:
    """Check all data files and sidecars in the listing, or `only` the pair that this name belongs to."""
    names = {path.removesuffix(SIDECAR_SUFFIX) for path in ([only] if only else listing.files)}
    pattern = pipeline.file_pattern if pipeline and pipeline.dir == folder.location else "**"
    paths = sorted(names if only else filter(matcher(pattern), names), key=natural_order)
    seen = [_check(folder, path, path in listing.files, limits, pipeline) for path in paths]
    if pipeline and pipeline.source_manifest != "required":
        for sighting in seen:
            sighting.findings = _lenient(sighting.findings, pipeline, folder.locate(sighting.path))
            if not only:  # A file that is named must not pass for checked.
                sighting.findings = [f for f in sighting.findings if f.code != "manifest_missing"]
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


def _lenient(findings: list[Finding], pipeline: Pipeline, data_file: str) -> list[Finding]:
    """The findings as a pipeline that needs no sidecar judges them. Only what fails the file is an error."""
    failing = FALSE_CLAIMS if pipeline.source_manifest == "optional" else ()
    return [
        finding
        if finding.path != data_file + SIDECAR_SUFFIX or finding.code in failing
        else finding.as_warning()
        for finding in findings
    ]


def _check(folder: Folder, path: str, present: bool, limits: Limits, pipeline: Pipeline | None) -> Sighting:
    sighting, where = Sighting(path, "", None, now()), folder.locate(path)
    if not present:
        sighting.provenance, sighting.findings = check_sidecar(folder, path, limits, None)
        sighting.findings.append(Finding.warning("file_missing", where, "its sidecar is here, and it is not"))
        return sighting
    try:
        with folder.open(path) as stream:
            digest = hashlib.sha256()
            while block := stream.read(1 << 20):
                digest.update(block)
            facts = digest.hexdigest(), stream.tell()
            sighting.content_hash, sighting.size = facts
            sighting.delivery_id = sighting.content_hash
            sighting.provenance, sighting.findings = claims, findings = check_sidecar(
                folder, path, limits, facts
            )
            if claims.record_count is not None or claims.output_rows is not None:
                if (records := _records(path, stream, pipeline, limits)) is None:
                    findings.append(Finding.warning("cannot_verify", where, "its records cannot be counted"))
                elif cause := claims.miscount(records):
                    findings.append(Finding.error("record_count_mismatch", where + SIDECAR_SUFFIX, cause))
    except BadInput as error:
        sighting.findings.append(Finding.from_error(error, path))
    except OSError as error:
        sighting.findings.append(Finding.error("file_unreadable", where, error.strerror or str(error)))
    return sighting


def _records(path: str, stream: BinaryIO, pipeline: Pipeline | None, limits: Limits) -> int | None:
    """As the pipeline reads the file. Bad values are no fault of the sidecar, so then it is read as it is."""
    from filedge_dagster.pipeline.counting import count_file

    if pipeline and pipeline.format and pipeline.columns:
        with suppress(BadInput, ConfigError):
            stream.seek(0)
            return count_file(path, stream, pipeline, limits)
    stream.seek(0)
    return count_file(path, stream, None, limits)
