"""The checks of one run that need the bytes of its parts."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.rivet.changes import LogOrder
from filedge_dagster.manifests.rivet.checksums import ColumnChecksums
from filedge_dagster.manifests.rivet.decoding import DECODERS
from filedge_dagster.manifests.rivet.parts import OpenPart, has_known_fingerprint, locate_part, open_parts
from filedge_dagster.manifests.rivet.row_hashes import RowHashes
from filedge_dagster.manifests.rivet.rows import require_same_columns
from filedge_dagster.manifests.rivet.runs import RivetRun
from filedge_dagster.manifests.rivet.schemas import check_fingerprint


def verify_run(folder: Folder, run: RivetRun, limits: Limits) -> list[Finding]:
    """Checks every committed part, and the run's schema, checksums and row hashes, in one pass.

    `run.findings` are not repeated, apart from a path that leads outside. Raises `Unavailable` if the folder
    cannot be read.
    """
    manifest, location = run.manifest, folder.locate(run.path)
    content = _ContentChecks(run, location, limits) if manifest.format in DECODERS else None
    findings = []
    with closing(open_parts(folder, run, manifest.committed_parts)) as parts:
        for part, opened in parts:
            try:
                if isinstance(opened, BadInput):
                    raise opened
                if not has_known_fingerprint(part):
                    cause = f"the fingerprint {part.content_fingerprint!r:.80} is of an unknown algorithm"
                    findings.append(Finding.warning("cannot_verify", opened.location, cause, "fingerprint"))
                if content:
                    content.add(opened)
            except BadInput as error:
                findings.append(Finding.from_error(error, locate_part(folder, run, part), str(part.part_id)))
    if content:
        findings += content.findings(complete=not errors_in(findings))
    else:
        cause = f"the format {manifest.format!r:.40} is unknown, so only sizes and hashes are checked"
        findings.append(Finding.warning("cannot_verify", location, cause, "format"))
    # A later run may reuse the names of this one's manifest and parts.
    return [replace(finding, key=f"{run.run_id} {finding.key}") for finding in findings]


class _ContentChecks:
    def __init__(self, run: RivetRun, location: str, limits: Limits) -> None:
        self._manifest, self._location, self._limits = run.manifest, location, limits
        self._schema: pa.Schema | None = None
        self._checksums = ColumnChecksums(run.manifest, location)
        self._row_checks: tuple[RowHashes, LogOrder] = (RowHashes(run.manifest, location), LogOrder(run))

    def add(self, opened: OpenPart) -> None:
        decoder = DECODERS[self._manifest.format](opened, self._limits)
        if self._schema is None:
            self._schema = decoder.schema
        require_same_columns(self._schema, decoder.schema, opened.location)
        rows = 0
        with closing(_read_ahead(decoder.tables())) as tables:
            for table in tables:
                if self._manifest.format == "parquet":
                    self._checksums.add(table)
                for check in self._row_checks:
                    check.add(table, opened.location, rows)
                rows += len(table)

    def findings(self, *, complete: bool) -> Iterator[Finding]:
        if self._manifest.format == "parquet":  # Both checks need column types, which CSV lacks.
            if self._schema is not None:
                yield from check_fingerprint(self._schema, self._manifest, self._location)
            if complete:  # With a part left out, every column would differ and none would be the cause.
                yield from self._checksums.findings(self._schema)
        for check in self._row_checks:
            yield from check.findings()


def _read_ahead(tables: Iterator[pa.Table]) -> Generator[pa.Table, None, None]:
    """Decodes the next table, which needs no interpreter lock, while the caller hashes this one."""
    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(next, tables, None)
        while (table := following.result()) is not None:
            following = pool.submit(next, tables, None)
            yield table
