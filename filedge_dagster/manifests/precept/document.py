"""Reads and checks one run manifest."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from filedge_dagster.core.documents import parse_json
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.base import head_of
from filedge_dagster.manifests.documents import (
    INCONSISTENT,
    RawManifest,
    capped,
    fetch,
    findings_of,
    version_of,
)
from filedge_dagster.manifests.precept import detect, rules
from filedge_dagster.manifests.precept.details import DETAILS, ReadDetails
from filedge_dagster.manifests.precept.model import NodeDetails, PreceptManifest
from filedge_dagster.manifests.precept.rejects import check_rejects

# A file cut off this early may not have reached the keys that would tell what it is.
_TELLING_CHARACTERS = 200


@dataclass(frozen=True)
class PreceptFile:
    """One file. `manifest` is None if it could not be parsed, and `raw` if it could not be read."""

    path: str
    raw: RawManifest | None
    manifest: PreceptManifest | None
    findings: list[Finding]
    restated: Collection[Finding] = ()
    """The findings about attempts and times, which a rerun's manifest supersedes."""

    @property
    def sound(self) -> bool:
        return not errors_in(self.findings)


def load(
    folder: Folder, listing: Listing, path: str, limits: Limits, named: bool, rejects: bool = True
) -> PreceptFile | None:
    """Reads and checks one manifest. Returns None for other JSON, unless a manifest is expected here.

    Without `rejects`, its reject files are not opened.
    """
    expected = named or detect.has_default_name(path)
    raw = None
    try:
        raw = fetch(folder, path, limits)
        value = parse_json(raw.original, path, limits)
        if not expected and not detect.sniff(value):
            return None
        expected = True
        minor = version_of(value, "schemaVersion", path)
    except BadInput as error:
        head = raw.original if raw else head_of(folder, path)
        if expected or len(head) < _TELLING_CHARACTERS or detect.starts_like_manifest(head):
            return PreceptFile(path, raw, None, [Finding.from_error(error, path, raw.sha256 if raw else "")])
        cause = f"passed over, since it does not start like a run manifest and cannot be read ({error.code})"
        return PreceptFile(path, None, None, [Finding.warning("cannot_verify", path, cause)])
    findings: list[Finding] = []
    manifest = _parse(value, minor, path, findings)
    if not manifest:
        return PreceptFile(path, raw, None, capped(findings))
    restated = [Finding.error(INCONSISTENT, path, *breach) for breach in rules.misnumberings(manifest, minor)]
    restated += [Finding.warning("times_disagree", path, *breach) for breach in rules.wrong_times(manifest)]
    findings += [Finding.error(INCONSISTENT, path, *breach) for breach in rules.breaches(manifest)]
    findings += [*restated, *_trailers(manifest, path)]
    for node in manifest.nodes if rejects else ():
        findings += check_rejects(folder, listing, path, node, limits)
    return PreceptFile(path, raw, manifest, capped(findings), capped(restated))


def _parse(value: dict[str, Any], minor: int, path: str, findings: list[Finding]) -> PreceptManifest | None:
    try:
        manifest = PreceptManifest.model_validate(value, context=minor)
    except ValidationError as error:
        findings += findings_of(error, path)
        return None
    nodes = []
    for index, node in enumerate(manifest.nodes):
        shape = DETAILS.get(node.type, NodeDetails)
        stated = value["nodes"][index]["details"]
        try:
            details = shape.model_validate(stated, context=minor)
        except ValidationError as error:
            findings += findings_of(error, path, f"nodes[{index}].details")
            continue
        if node.type not in DETAILS:
            cause = f"node {node.id!r}: version 1.0 has no type {node.type!r}"
            later = Finding.warning("unknown_type", path, cause, node.id)
            findings.append(later if minor else Finding.error(INCONSISTENT, path, cause, f"{node.id}.type"))
        elif not minor and (extra := stated.keys() - {field.alias for field in shape.model_fields.values()}):
            cause = f"in version 1.0, {node.type} details have no {', '.join(sorted(extra))}"
            findings.append(
                Finding.error(INCONSISTENT, path, f"node {node.id!r}: {cause}", f"{node.id}.details")
            )
        nodes.append(node.model_copy(update={"details": details}))
    return manifest.model_copy(update={"nodes": nodes}) if len(nodes) == len(manifest.nodes) else None


def _trailers(manifest: PreceptManifest, path: str) -> Iterator[Finding]:
    for node in manifest.nodes:
        for file in node.details.files if isinstance(node.details, ReadDetails) else ():
            declared, actual = (file.trailer.declared, file.trailer.actual) if file.trailer else (None, None)
            if declared is not None and actual is not None and declared != actual:
                cause = f"the trailer of {file.path} declares {declared:,} rows, but it had {actual:,}"
                key = f"{node.id} {file.path}"
                yield Finding.error("trailer_mismatch", path, f"node {node.id!r}: {cause}", key)
