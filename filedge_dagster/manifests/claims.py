"""Compares what is claimed about a data file with what was read, and says which faults fail the file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from filedge_dagster.core.claims import LINE_COUNT, RECORD_COUNT, SUM_PREFIX, Claim
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.masking import mask_text
from filedge_dagster.core.provenance import Provenance

COMPANION_INVALID = "companion_invalid"
FALSE_CLAIMS = frozenset(
    {
        COMPANION_INVALID,
        "content_hash_mismatch",
        "control_total_mismatch",
        "record_count_mismatch",
        "run_not_successful",
        "size_mismatch",
    }
)
"""The codes of a claim that its file contradicts, that cannot be read, or whose run did not succeed."""
_COUNTS = {
    RECORD_COUNT: ("record_count_mismatch", "records"),
    "rowCount": ("record_count_mismatch", "records"),
    LINE_COUNT: ("record_count_mismatch", "lines"),
    "size": ("size_mismatch", "bytes"),
}
_COUNT = re.compile(r"\+?(\d{1,30}|\d{1,3}([,.' ])\d{3}(\2\d{3}){0,5})", re.ASCII)


def parse_count(text: str) -> str | None:
    """Returns a count without its padding and thousands separators, or None if it is no count."""
    return str(int(re.sub(r"\D", "", text))) if _COUNT.fullmatch(text.strip()) else None


def contradiction(claim: Claim, found: str, path: str, label: str | None = None) -> Finding | None:
    """Returns an error on `path` unless `found` is the value claimed. `label` stands for the claim's name."""
    if claim.value == found:
        return None
    label, subject, key = label or claim.name, claim.member or "the file", f"{claim.value} {found}"
    if claim.name in _COUNTS:
        code, unit = _COUNTS[claim.name]
        return Finding.error(code, path, f"{label} is {claim.value}, but {subject} has {found} {unit}", key)
    if not claim.name.startswith(SUM_PREFIX):
        cause = f"{label} is {claim.value}, but {subject}'s is {found}"
        return Finding.error("content_hash_mismatch", path, cause, key)
    column = f"{subject}'s column {claim.name.removeprefix(SUM_PREFIX)}"
    if claim.is_concealed:
        cause = f"{label} is not the sum of {column} (show_values: true shows both figures)"
        return Finding.error("control_total_mismatch", path, cause, claim.name)
    cause = f"{label} is {claim.value}, but {column} adds up to {found}"
    return Finding.error("control_total_mismatch", path, cause, claim.name)


def with_remedy(finding: Finding) -> Finding:
    remedy = "Have the file sent again or, if it is right as it is, run `requeue --accept` on it"
    return replace(finding, message=f"{finding.message}. {remedy}")


class Claims(NamedTuple):
    """What a manifest states about one data file. None is not stated, or not in a readable form."""

    record_count: int | None = None
    output_rows: int | None = None
    size: int | None = None
    sha256: str | None = None

    @classmethod
    def of(cls, provenance: Provenance) -> Self:
        """Returns the claims that are kept until the file has been parsed: its number of records."""
        return cls(provenance.record_count, provenance.output_rows)

    def compare(
        self, manifest: str, *, sha256: str | None = None, size: int | None = None, records: int | None = None
    ) -> Iterator[Finding]:
        """Yields an error on the file `manifest` for each claim that a given measurement contradicts."""
        digest = self.sha256
        if digest is not None:
            is_same = digest.strip().lower().removeprefix("sha256:") == sha256
            digest = sha256 if is_same else mask_text(digest)[:80]
        has_wrong_count = self.record_count not in (None, records)
        count = (RECORD_COUNT, self.record_count) if has_wrong_count else ("rowCount", self.output_rows)
        pairs = ("size", self.size, size), ("content_sha256", digest, sha256), (*count, records)
        for name, stated, found in pairs:
            if stated is not None and found is not None and stated != found:
                yield from filter(
                    None, [contradiction(Claim(manifest, name, str(stated)), str(found), manifest)]
                )


def fails_file(finding: Finding, source_manifest: str) -> bool:
    """Whether a finding on a sidecar or a companion keeps its data file out."""
    return finding.severity == "error" and (source_manifest == "required" or finding.code in FALSE_CLAIMS)
