"""Leaves out the lines that `rows_matching` says are no data."""

import re
from collections.abc import Iterable

from filedge_dagster.readers.scan import FileScan

_TEXT = re.compile(rb"[^\r\n]*")


def is_row(record: bytes, scan: FileScan) -> bool:
    """Whether `rows_matching`, if it is set, is found in the first line of a record."""
    pattern = scan.settings.rows_matching
    return not pattern or bool(re.search(pattern, record.splitlines()[0].decode()))


def only_rows(records: Iterable[bytes], scan: FileScan, keep_lines: bool = True) -> bytes:
    """Joins the records that are rows, and counts the others that are not blank.

    With `keep_lines`, those leave their line ends behind, so that line numbers stay true.
    """
    search, kept = re.compile(scan.settings.rows_matching or "").search, []
    for record in records:
        if search(record.splitlines()[0].decode()):
            kept.append(record)
            continue
        scan.report.other_lines += bool(record.strip(b" \t\r\n,;|\x1a"))
        if keep_lines:
            kept.append(_TEXT.sub(b"", record))
    return b"".join(kept)
