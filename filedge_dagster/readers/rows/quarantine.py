"""Writes a delivery's bad rows to a quarantine file, and reads them back."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from filedge_dagster.config.reading import Quarantine
from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.rows.conversion import RowError
from filedge_dagster.readers.scan import FileScan
from filedge_dagster.readers.types import json_values

SUFFIX = ".quarantine.ndjson"


class QuarantineFile:
    """Collects bad rows in a temporary file, which `finish` publishes if they are within the thresholds."""

    def __init__(self, settings: Quarantine, source: SourceFile, scan: FileScan, dry_run: bool) -> None:
        self._settings = settings
        self._scan = scan
        self._dry_run = dry_run
        self._path = Path(settings.dir or "", f"{_stem(source)}.{source.content_hash[:12]}{SUFFIX}")
        self._digest = hashlib.sha256()
        self._partial = self._path.with_name(f".{os.urandom(8).hex()}.tmp")
        self._file: BinaryIO | None = None
        self._first: RowError | None = None
        self._count = 0

    def add(self, error: RowError, row: dict[str, Any]) -> None:
        self._first = self._first or error
        self._count += 1
        most = self._settings.max_invalid_rows
        if most is not None and self._count > most:
            raise self._too_many(f"more bad rows than quarantine.max_invalid_rows ({most:,})")
        if self._dry_run:
            return
        entry: dict[str, Any] = {"row_number": error.row_number, "line": error.line, "column": error.column}
        self._digest.update(f"{error.line} {error.column} {error.message}\n".encode(errors="replace"))
        if self._scan.member is not None:
            entry["member"] = self._scan.member
        quotes_clear_text = self._scan.settings.pgp and self._scan.settings.show_values
        cause = error.code if quotes_clear_text else f"{error.code}: {error.message}"
        text = json_values.dump({**entry, "error": cause, "row": row})
        with self._writing():
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._partial.open("wb")
            self._file.write(text.encode(errors="backslashreplace") + b"\n")

    def finish(self) -> None:
        if not self._first:
            return
        report, share = self._scan.report, self._settings.max_invalid_fraction
        total = report.rows + self._count
        if share is not None and self._count / total > share:
            cause = (
                f"{self._count:,} of {total:,} {'row' if total == 1 else 'rows'} "
                f"{'is' if self._count == 1 else 'are'} bad"
            )
            raise self._too_many(f"{cause}, above quarantine.max_invalid_fraction ({share})")
        report.quarantined_rows = self._count
        if self._file:
            with self._writing():
                self._file.flush()
                os.fsync(self._file.fileno())
                self._file.close()
                self._partial.replace(self._path)
            self._file = None
            report.quarantine_path = str(self._path)
            cause = (
                f"loaded without {self._count:,} of its {total:,} rows. "
                f"The first is {self._described_first()}"
            )
            remedy = (
                "Repair them with `filedge-dagster redrop-quarantine --sidecar "
                f"{shlex.quote(str(self._path))}`"
            )
            # The key changes with the bad rows, so a file that grows is alerted again only if it has more.
            self._scan.warn("rows_quarantined", f"{cause}. {remedy}", self._digest.hexdigest())

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._partial.unlink(missing_ok=True)

    def _too_many(self, cause: str) -> Exception:
        return self._scan.refuse("too_many_bad_rows", f"{cause}. The first is {self._described_first()}")

    def _described_first(self) -> str:
        return f"{self._scan.unit} {self._first.line}: {self._first.message}" if self._first else ""

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable("quarantine_unwritable", f"{self._path}: {error.strerror}") from error


def _stem(source: SourceFile) -> str:
    """The start of a quarantine file's name.

    A member adds a digest, since its own name may be no safe one.
    """
    stem = PurePosixPath(source.name).stem.encode(errors="replace")[:180].decode(errors="ignore")
    if source.member is None:
        return stem
    return f"{stem}-{hashlib.sha256(source.member.encode(errors='backslashreplace')).hexdigest()[:8]}"


def quarantined_rows(lines: Iterable[bytes], name: str, limits: Limits) -> Iterator[bytes]:
    """Yields each row of a quarantine file, ours or Filedge's, as a line of NDJSON with its exact digits."""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        entry = None
        with suppress(ValueError, json_values.TooDeep):
            entry = json_values.parse(line.decode("utf-8-sig"), limits.nesting + 1, allow_nan=True)
        if not isinstance(entry, dict) or not isinstance(entry.get("row"), dict):
            raise BadInput("malformed_quarantine", f"{name}: line {number}: not a JSON object with a `row`")
        yield json_values.dump(entry["row"]).encode(errors="backslashreplace") + b"\n"
