"""Leaves out the lines in which `rows_matching` is not found."""

import re
from collections.abc import Iterable

from filedge_dagster.config.patterns import is_claim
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
        _refuse_another_header(record, scan)
        scan.report.other_lines += bool(record.strip(b" \t\r\n,;|\x1a"))
        if keep_lines:
            kept.append(_TEXT.sub(b"", record))
    return b"".join(kept)


def _refuse_another_header(record: bytes, scan: FileScan) -> None:
    """Refuses a later header record with other values, since the rows below it would get the first one's."""
    first, pattern = scan.records.get("header"), scan.settings.header_record
    if not (first and pattern and (found := re.match(pattern, record.splitlines()[0].decode()))):
        return
    for name, value in found.groupdict().items():
        if value != first.groups[name] and not is_claim(name):
            cause = (
                f"a later line matches header_record with another {name!r}, as when files are joined. Split "
                "it. If no column needs that group, take it out of header_record"
            )
            raise scan.refuse("repeated_header", cause)
