"""Checks data files against their sidecars and other companions, with no audit."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from filedge_dagster.audit.records import Sighting, now
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import claims_as_json
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.base import VerifyRequest
from filedge_dagster.manifests.claims import Claims, fails_file
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.pipeline.discover.sighter import Sighter
from filedge_dagster.pipeline.discover.waiting import line_in
from filedge_dagster.pipeline.measure import check_rows, is_declared, measure
from filedge_dagster.pipeline.plan.stated import has_open_claims
from filedge_dagster.storage.content import Contents
from filedge_dagster.storage.scan import FolderScan, sort_listing

if TYPE_CHECKING:
    from filedge_dagster.readers import ReadReport


def verify_sidecars(request: VerifyRequest) -> Verification:
    """Checks all listed deliveries and their companions, or only those that `request.only` belongs to."""
    folder, only = request.folder, request.only
    pipeline = request.pipeline or Pipeline(
        dir=folder.location, source_manifest="required", limits=request.limits
    )
    pattern = pipeline.file_pattern if request.pipeline and pipeline.dir == folder.location else "**"
    look = sort_listing(request.listing, pattern, pipeline)
    paths = _deliveries_of(only, look) if only else [*look.paths, *look.orphans]
    # Below the pipeline's own folder, paths lack the start that columns may take their values from.
    columns = tuple(c for c in pipeline.columns if c.origin != "path" or pipeline.dir == folder.location)
    checker = _Checker(
        request, pipeline.model_copy(update={"dir": folder.location, "columns": columns}), look
    )
    seen = [checker.check(path) for path in sorted(paths, key=natural_order)]
    findings = [finding for sighting in seen for finding in sighting.findings]
    sound = [sighting for sighting in seen if sighting.content_hash and not sighting.problem]
    findings += [notice.finding for notice in Chains(sound).notices()]
    summary: dict[str, Any] = {"files": len(seen), "sound": len(sound)}
    summary["sources"] = sorted({source for sighting in seen if (source := sighting.provenance.source)})
    if only and len(seen) == 1:
        summary |= {
            "content_hash": seen[0].content_hash or None,
            "source_manifest": seen[0].provenance.as_json(),
        }
        summary |= {"claims": claims_as_json(seen[0].claims)} if seen[0].claims else {}
    return Verification("sidecar", summary, findings)


def _deliveries_of(name: str, look: FolderScan) -> list[str]:
    """Returns the deliveries that a named file is, is a part of, or describes."""
    if name not in look.companions.paths:
        whole = [path for path, parts in look.parts.items() if name in parts]
        return whole or [name.removesuffix(SIDECAR_SUFFIX)]
    described = [path for path in look.paths if name in (*look.claiming(path), *look.companions.of(path).all)]
    if not (found := described or [path for path, companion in look.orphans.items() if companion == name]):
        raise ConfigError("nothing_to_verify", f"no data file beside {name} belongs to it")
    return found


class _Checker:
    def __init__(self, request: VerifyRequest, pipeline: Pipeline, look: FolderScan) -> None:
        self._request = request
        self._pipeline = pipeline
        self._look = look
        self._folder = request.folder
        self._contents = Contents(request.folder, pipeline)
        self._sighter = Sighter(pipeline, self._contents, look, now())

    def check(self, path: str) -> Sighting:
        """Returns a delivery's sighting. Its findings are errors only if a run would fail it for them."""
        sighting, where = Sighting(path, "", None, now()), self._folder.locate(path)
        if path not in self._look.files:
            return self._absent(sighting)
        faults: list[Finding] = []
        try:
            sighting = self._sighter.sight(path)
            sighting.delivery_id = sighting.content_hash
            if self._claims_rows(sighting) and not self._look.companions.missing(path):
                faults += filter(None, [check_rows(sighting, self._pipeline, self._measure(sighting), where)])
        except BadInput as error:
            faults.append(Finding.from_error(error, path))
        except OSError as error:
            faults.append(Finding.error("file_unreadable", where, error.strerror or str(error)))
        sighting.findings = [*self._graded(sighting), *faults]
        awaited = self._look.companions.missing(path)
        awaited += [line_in(self._sighter.unlisted[path])] if path in self._sighter.unlisted else []
        sighting.findings += [
            Finding.warning("file_waiting", where, f"it waits for {name}") for name in awaited
        ]
        return sighting

    def _absent(self, sighting: Sighting) -> Sighting:
        path, companion = sighting.path, "sidecar" if self._look.sidecar(sighting.path) else "companion"
        if companion == "sidecar" and self._pipeline.source_manifest != "disabled":
            sighting.provenance, sighting.findings = check_sidecar(
                self._folder, path, self._pipeline.limits, None
            )
        cause = f"its {companion} is here, and it is not"
        sighting.findings = [
            *self._graded(sighting),
            Finding.warning("file_missing", self._folder.locate(path), cause),
        ]
        return sighting

    def _graded(self, sighting: Sighting) -> list[Finding]:
        policy, has_pipeline = self._pipeline.source_manifest, self._request.pipeline is not None
        is_required = has_pipeline and policy == "required"
        has_companions = bool(sighting.claims or self._look.claiming(sighting.path))
        # A file that was named, or that no pipeline speaks for, must not look checked when it was not.
        wants_sidecar = is_required or (not has_companions and (self._request.only or not has_pipeline))
        return [
            finding if fails_file(finding, policy) else finding.as_warning()
            for finding in sighting.findings
            if wants_sidecar or finding.code != "manifest_missing"
        ]

    def _claims_rows(self, sighting: Sighting) -> bool:
        has_records = bool(self._pipeline.header_record or self._pipeline.trailer_record)
        return has_records or has_open_claims(sighting) or Claims.of(sighting.provenance) != Claims()

    def _measure(self, sighting: Sighting) -> "ReadReport | None":
        """Reads with the pipeline's settings, or with detected ones if those fail and a count will do."""
        pipeline = self._pipeline
        if (
            pipeline.header_record
            or pipeline.trailer_record
            or pipeline.control_file
            or not is_declared(pipeline)
        ):
            return measure(sighting, pipeline, self._contents)
        with suppress(BadInput, ConfigError):
            return measure(sighting, pipeline, self._contents)
        return measure(sighting, pipeline.model_copy(update={"columns": ()}), self._contents)
