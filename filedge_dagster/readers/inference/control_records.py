"""Recognises the header record, the trailer record and the other record types of delimited files."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.data_lines import counting_lines
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.text import text_blocks
from filedge_dagster.readers.inference.claims import escaped, separator_of
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.names import ColumnMatcher, listed
from filedge_dagster.readers.scan import FileScan

_LABEL = r'(?i)[#*" ]*(?:(?P<clear>{})|{})(?![a-z_])'
_TRAILER = re.compile(
    _LABEL.format(
        r"trl|tlr|trlr|trail(?:er)?|ftr|footer|eof|end of file|(?:record|row|total)[ _]?(?:count|records)",
        r"t|z|f|tr|ft|zz+|end|count|rows|records|9+(?![0-9.])",
    )
)
_HEADER = re.compile(_LABEL.format("hdr|header|head", r"h|hd|fh|hr|(?:0+|0*1)(?![0-9.])"))
_RECORD_TYPE = re.compile(r'"?[A-Z0-9]{1,4}"?')
_KEPT_LINES = 1000


class FileEnds(NamedTuple):
    """A file's first and last lines that are not blank."""

    first: list[str]
    last: list[str]


def file_ends(source: SourceFile, settings: ReadSettings) -> FileEnds | None:
    """Returns a file's first and last lines, or None if it is blank or not text."""
    scan = FileScan(source.name, settings, ColumnMatcher(()))
    first: list[bytes] = []
    last: list[bytes] = []
    with suppress(BadInput):
        for block in counting_lines(text_blocks(blocks(PeekableStream(source.content), scan), scan), scan):
            lines = [line for line in block.splitlines() if line.strip(b' \t,;|"')]
            first, last = first + lines[: _KEPT_LINES - len(first)], (last + lines[-2:])[-2:]
        return FileEnds([*map(bytes.decode, first)], [*map(bytes.decode, last)]) if first else None
    return None


def with_control_records(
    ends: Sequence[FileEnds], settings: ReadSettings, keys: Proposal, trailers: bool
) -> ReadSettings:
    """Returns the settings with expressions that only recognise the records that the files have."""
    may_have_trailer = trailers and settings.skip_footer is None
    trailer = _shared([_trailer_label(each) for each in ends]) if may_have_trailer else None
    header = None if settings.header_row == 1 else _shared([_header_label(each, trailer) for each in ends])
    found = {"header_record": header, "trailer_record": trailer}
    update = {key: f"{escaped(label)}(?![A-Za-z_])" for key, label in found.items() if label}
    if header or trailer:
        bodies = [line for each in ends for line in each.first[bool(header) : -1 if trailer else None]]
        update |= _data_type(bodies, keys)
    return settings.model_copy(update=update)


def _shared(labels: list[str | None]) -> str | None:
    """The label that at least half of the files have. The others may be cut off."""
    for label, count in Counter(filter(None, labels)).most_common(1):
        return label if 2 * count >= len(labels) else None
    return None


def _cells(line: str, other: str) -> list[str]:
    separator = separator_of([other])
    return line.rstrip(f"{separator} ").split(separator) if separator else [line]


def _trailer_label(ends: FileEnds) -> str | None:
    if len(ends.last) < 2 or not (found := _TRAILER.match(line := ends.last[1])):
        return None
    others = [each for each in ends.first[1:] if each != line]
    if any(each.startswith(found[0]) for each in others):
        return None
    return found[0] if found["clear"] or _stands_apart(line, others) else None


def is_plainly_trailer(ends: FileEnds) -> bool:
    """Whether a file's last line can be no row, even a cut one, although it claims nothing that holds."""
    if len(ends.last) < 2 or not (found := _TRAILER.match(line := ends.last[1])):
        return False
    above = ends.last[0]
    is_just_a_word = line.strip(' ",;|\t') == found[0] and len(found[0]) > 2 and not found[0].isdecimal()
    return (bool(found["clear"]) or is_just_a_word) and len(_cells(line, above)) != len(_cells(above, above))


def has_fixed_positions(ends: FileEnds) -> bool:
    """Whether lines without separators are records of several fields: padded, or above a trailer."""
    rows = ends.first[1:-1]
    if not rows or separator_of(rows):
        return False
    are_padded = len({*map(len, rows)}) == 1 and all(re.search(r"\S  ", row) for row in rows)
    return (are_padded and len(rows) > 1) or bool(
        _trailer_label(ends) and re.fullmatch(r"\D\d{8,}\s*", ends.last[1])
    )


def _header_label(ends: FileEnds, trailer: str | None) -> str | None:
    line, *others = ends.first
    if not (found := _HEADER.match(line)) or any(each.startswith(found[0]) for each in others[:-1]):
        return None
    # A row of column names may start with the same word.
    has_figure = re.search(r"\d{4}|\b\d+\b", line[found.end() :])
    if has_figure and found["clear"]:
        return found[0]
    return found[0] if has_figure and trailer and _stands_apart(line, others[:-1]) else None


def _stands_apart(line: str, rows: Sequence[str]) -> bool:
    """Whether a line with a short label, which could be a row's own key, is of another kind than the rows."""
    if not rows:
        return False
    sample = rows[len(rows) // 2]
    if not (separator := separator_of([sample])):
        return len({row[0] for row in rows}) <= 3 < len(sample) and line[0].isalpha() and line[1:2].isdigit()
    types = {row.partition(separator)[0] for row in rows}
    if len(types) == 1 and _RECORD_TYPE.fullmatch(types.pop()) and (len(rows) > 1 or rows[0][0] == "D"):
        return True
    return len(_cells(line, sample)) not in {len(_cells(row, sample)) for row in rows}


def _data_type(lines: Sequence[str], keys: Proposal) -> dict[str, str]:
    """Returns `rows_matching` for the commonest type, if the lines have types with different widths."""
    if not lines or not (separator := separator_of(lines)):
        return {}
    types = Counter(line.partition(separator)[0] for line in lines)
    widths = {(line.partition(separator)[0], line.count(separator)) for line in lines}
    is_typed = len(widths) == len(types) < 10 and all(map(_RECORD_TYPE.fullmatch, types))
    if not is_typed or len({width for _, width in widths}) < 2:
        return {}
    data, *others = (name for name, _ in types.most_common())
    keys.comment("rows_matching", f"Check this. Lines of the types {listed(others)} are counted, not loaded.")
    return {"rows_matching": f"^{escaped(data + separator)}"}
