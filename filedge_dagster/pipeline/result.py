"""What one run of one entry did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.provenance import Provenance


class FileResult(NamedTuple):
    path: str
    content_hash: str
    outcome: str
    provenance: Provenance
    rows: int | None = None
    detail: str | None = None
    delivery_id: str = ""
    column_values: dict[str, str] | None = None

    def as_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in self._asdict().items() if name != "provenance"}
        return shown | {"source": self.provenance.source, "source_range": self.provenance.source_range}


@dataclass
class Counts:
    files_scanned: int = 0
    new_files: int = 0
    committed: int = 0
    failed: int = 0
    skipped: int = 0
    """Files that failed earlier, and were not tried."""
    reclaimed: int = 0
    retried: int = 0
    rows_committed: int = 0
    quarantined_rows: int = 0
    bytes_processed: int = 0
    duplicates: int = 0
    waiting: int = 0
    """Files that are still being written, or whose manifest may yet come."""

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> dict[str, int]:
        parts = list(parts)
        return {f.name: sum(getattr(part, f.name) for part in parts) for f in fields(cls)}


class TableFacts(NamedTuple):
    name: str
    rows: int
    columns: Sequence[tuple[str, str]] | None
    """The name and type of each."""


@dataclass
class RunResult(Counts):
    table: TableFacts | None = None
    """Set only if it was asked for, since counting rows can take long."""
    files: list[FileResult] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Those that this run raised."""
    error: FiledgeError | None = None
    """What stopped the run, if no one file was to blame."""

    @property
    def failures(self) -> list[FileResult]:
        return [file for file in self.files if file.outcome == "failed"]

    @property
    def problems(self) -> list[str]:
        """Everything that failed in this run."""
        stopped = [str(self.error)] if self.error else []
        return (
            stopped + [str(file.detail) for file in self.failures] + list(map(str, errors_in(self.findings)))
        )

    def add_file(
        self, sighting: Sighting, outcome: str, rows: int | None = None, detail: str | None = None
    ) -> None:
        file = sighting.path, sighting.content_hash, outcome, sighting.provenance, rows, detail
        self.files.append(FileResult(*file, sighting.delivery_id, sighting.path_values))

    def headline(self) -> str:
        verified = sum(file.outcome == "verified" for file in self.files)
        counts = {
            f"loaded ({self.rows_committed:,} rows)": self.committed,
            "verified": verified,
            "duplicate": self.duplicates,
            "failed": self.failed,
            "rows quarantined": self.quarantined_rows,
            "waiting": self.waiting,
            "failed earlier": self.skipped,
        }
        said = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
        return said or ("stopped" if self.error else "nothing new")

    def as_json(self) -> dict[str, Any]:
        return Counts.total([self]) | {
            "error": self.error and str(self.error),
            "failures": [file.as_json() for file in self.failures],
            "findings": [finding.as_json() for finding in self.findings],
        }
