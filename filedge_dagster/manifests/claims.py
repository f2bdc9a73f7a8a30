"""Compares what is claimed about a data file with what was read, and says which faults fail the file."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from filedge_dagster.core.findings import Finding
from filedge_dagster.core.masking import mask_text
from filedge_dagster.core.provenance import Provenance

FALSE_CLAIMS = frozenset(
    {"record_count_mismatch", "size_mismatch", "content_hash_mismatch", "run_not_successful"}
)
"""The codes of a sidecar that its file contradicts, or whose run did not succeed."""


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
        if size is not None and self.size not in (None, size):
            cause = f"size is {self.size}, but the file has {size} bytes"
            yield Finding.error("size_mismatch", manifest, cause, f"{self.size} {size}")
        if (
            sha256
            and self.sha256 is not None
            and self.sha256.strip().lower().removeprefix("sha256:") != sha256
        ):
            claimed = mask_text(self.sha256)[:80]
            cause = f"content_sha256 is {claimed}, but the file's is {sha256}"
            yield Finding.error("content_hash_mismatch", manifest, cause, f"{claimed} {sha256}")
        for field, count in (("record_count", self.record_count), ("rowCount", self.output_rows)):
            if records is not None and count not in (None, records):
                cause = f"{field} is {count}, but the file has {records} records"
                yield Finding.error("record_count_mismatch", manifest, cause, f"{count} {records}")
                break


def fails_file(finding: Finding, source_manifest: str) -> bool:
    """Whether a finding on a sidecar keeps its data file out, under a pipeline's `source_manifest`."""
    is_false_claim = source_manifest == "optional" and finding.code in FALSE_CLAIMS
    return finding.severity == "error" and (source_manifest == "required" or is_false_claim)
