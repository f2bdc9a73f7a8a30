"""Suggests the settings under which some files load unchanged."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from filedge_dagster.config.columns import RESERVED_NAMES
from filedge_dagster.config.patterns import group_names
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.inference.column_types import FileSample, infer_columns
from filedge_dagster.readers.inference.control_records import (
    FileEnds,
    file_ends,
    has_fixed_positions,
    is_plainly_trailer,
    with_control_records,
)
from filedge_dagster.readers.inference.detect import DetectedTable, detect_table, format_of, text_scan
from filedge_dagster.readers.inference.documents import with_records
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.inference.stated_figures import add_record_claims
from filedge_dagster.readers.inference.table_bounds import find_footer
from filedge_dagster.readers.inference.value_forms import ColumnProposal, ValueForms
from filedge_dagster.readers.names import fold, shown
from filedge_dagster.readers.reader import Reader
from filedge_dagster.readers.scan import CellBlock

File = tuple[SourceFile, DetectedTable]

_GIVEN_KEYS = {"encoding", "delimiter", "header_row", "skip_footer", "date_format", "decimal_mark"}
_FOUND_KEYS = {"records", "header_record", "trailer_record", "rows_matching"}
_TABULAR = ("csv", "tsv", "excel")


class UnloadableFile(BadInput):
    """One of the files cannot be read, or does not fit the settings that the others need."""

    def __init__(self, source: SourceFile, error: BadInput) -> None:
        flag = " On the command line, that is --encoding." if error.code == "invalid_encoding" else ""
        super().__init__(error.code, f"{error.detail}.{flag}" if flag else error.detail)
        self.source = source


def suggest_settings(
    sources: Sequence[SourceFile], *, given: ReadSettings | None = None, sample_rows: int | None = None
) -> Proposal:
    """Returns `format`, `columns` and any other pipeline keys that these files need.

    A column gets a type only if every value in every file reads as that type, so 007 stays text, and is
    required if every row fills it. `given` holds what is already known. Each file is read under the result,
    unless `sample_rows` limits the rows to judge by. A typed file with a column that no declared type can
    hold gets no `columns`.

    Raises `UnloadableFile` for a file that would not load, and `BadInput` if the files disagree or if none of
    them has columns.
    """
    return _suggested(sources, given or ReadSettings(), sample_rows, trailers=not sample_rows)


def _suggested(
    sources: Sequence[SourceFile], known: ReadSettings, sample_rows: int | None, trailers: bool
) -> Proposal:
    given, doubts, ends = shared_layout(sources, known, trailers)
    if ends and not known.format and all(has_fixed_positions(each) for each in ends if each) and any(ends):
        cause = "its fields seem to lie at fixed positions, which it does not show. Write a pipeline with"
        raise BadInput(
            "no_columns", f"{sources[0].name}: {cause} format: fixed_width, and each start and width"
        )
    files = []
    for source in sources:
        with _attributed_to(source):
            if (found := detect_table(source, given)).names:
                files.append((source, found))
    if not files:
        name = sources[0].name if sources else "the folder"
        raise BadInput("no_columns", f"{name}: there is nothing in it to name a column")
    try:
        keys = _proposal(files, given, sample_rows) if sample_rows else _checked_proposal(files, given)
    except BadInput as error:
        if error.code != "unsupported_column":
            raise
        return Proposal(format=files[0][1].settings.format)
    keys.take(doubts)
    if given.header_record or given.trailer_record:
        add_record_claims([(s, each) for s, each in zip(sources, ends, strict=True) if each], keys, given)
    if given.trailer_record and not group_names(keys["trailer_record"]):
        if not all(is_plainly_trailer(each) for each in ends if each):
            return _suggested(sources, known, sample_rows, trailers=False)
        keys.comment("trailer_record", "Nothing in it is a count or a sum of the rows, so none is checked.")
    return keys


def shared_layout(
    sources: Sequence[SourceFile], given: ReadSettings, trailers: bool = True
) -> tuple[ReadSettings, Proposal, list[FileEnds | None]]:
    """Adds to `given` what only all the files together show: their `records`, or their control records.

    Also returns comments on what is unsure, and the ends of each delimited file.
    """
    formats, doubts = set(), Proposal()
    for source in sources:
        with _attributed_to(source):
            if next(blocks(PeekableStream(source.content), text_scan(source, given)), b"").strip():
                formats.add(given.format or format_of(source, given))
    if formats == {"json", "ndjson"}:
        # One object on one line can be either, so the other files decide.
        lengths = [len(each.first) for source in sources if (each := file_ends(source, given))]
        formats = {"json" if max(lengths, default=1) == 1 or _has_arrays(sources, given) else "ndjson"}
        given = given.model_copy(update={"format": next(iter(formats))})
    if formats in ({"json"}, {"xml"}):
        given = with_records(sources, given.model_copy(update={"format": formats.pop()}), doubts)
    elif formats and formats <= {"csv", "tsv"}:
        ends = [file_ends(source, given) for source in sources]
        return with_control_records([each for each in ends if each], given, doubts, trailers), doubts, ends
    return given, doubts, []


def _has_arrays(sources: Sequence[SourceFile], given: ReadSettings) -> bool:
    """Whether more files are documents of several lines than are NDJSON of several lines."""
    long = [s for s in sources if (ends := file_ends(s, given)) and len(ends.first) > 1]
    return 2 * sum(format_of(source, given) == "json" for source in long) > len(long)


@contextmanager
def _attributed_to(source: SourceFile) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise UnloadableFile(source, error) from None


def _footers(source: SourceFile, found: DetectedTable) -> Iterator[DetectedTable]:
    """Yields the table without its closing notes, and then with one more row skipped each time."""
    scan = text_scan(source._replace(accepted=True), found.settings, found.names)
    settings = found.settings
    if settings.skip_footer is not None or settings.trailer_record or settings.format not in _TABULAR:
        yield found
    else:
        with _attributed_to(source):
            sizes = find_footer(read_cells(source.content, scan), scan)
        for size in sizes:
            yield found._replace(settings=found.settings.model_copy(update={"skip_footer": size or None}))
    cause = "its last rows look like totals. Give --skip-footer with the number of lines to leave out"
    raise UnloadableFile(source, scan.refuse("totals_row", cause))


def _checked_proposal(files: list[File], given: ReadSettings) -> Proposal:
    """Proposes settings, and adjusts them until every file has been read under them without an error."""
    footers = [_footers(*file) for file in files]
    files = [(source, next(choices)) for (source, _), choices in zip(files, footers, strict=True)]
    while True:
        keys = _proposal(files, given, None)
        refusals = [_fixable_refusal(source, found, keys) for source, found in files]
        if not any(refusals):
            break
        for at, refusal in enumerate(refusals):
            if refusal == "totals_row":
                files[at] = files[at][0], next(footers[at])
        if "rows_above_header" in refusals:
            # The rows above the header were found to be titles, which the reader must be told.
            given = given.model_copy(update={"header_row": _shared(files, "header_row", "header rows")})
    if (footer := _shared(files, "skip_footer", "footers")) is not None:
        keys["skip_footer"] = footer
        keys["columns"] = keys.pop("columns")
    return keys


def _fixable_refusal(source: SourceFile, found: DetectedTable, keys: dict[str, Any]) -> str | None:
    """Reads the file, and returns the code of an error that another setting would fix. None if it loads."""
    own = {"skip_footer": found.settings.skip_footer, "limits": found.settings.limits}
    try:
        Reader(ReadSettings(**keys | own), dry_run=True).open(source).consume(partial(deque, maxlen=0))
    except BadInput as error:
        if error.code == "totals_row" or (error.code == "rows_above_header" and "header_row" not in keys):
            return error.code
        raise UnloadableFile(source, error) from None
    return None


def _shared(files: list[File], key: str, what: str) -> Any:
    """Returns the value that a setting has in all files. Raises `files_differ` if they disagree."""
    names = {getattr(found.settings, key): source.name for source, found in files}
    if len(names) > 1:
        (one, first), (other, second), *_ = names.items()
        cause = f"their {what} differ: {first} needs {key}: {one or 0}, and {second} needs {other or 0}"
        remedy = "Keep them in two folders"
        remedy += ", or give --skip-footer 0 if it is all data" if key == "skip_footer" else ""
        raise BadInput("files_differ", f"the files cannot share a pipeline, as {cause}. {remedy}")
    return next(iter(names))


def _proposal(files: list[File], given: ReadSettings, sample_rows: int | None) -> Proposal:
    first = files[0][1].settings
    for source, found in files:
        if (kind := found.settings.format) != first.format and {kind, first.format} != {"csv", "tsv"}:
            raise BadInput("wrong_format", f"{source.name}: {kind}, but {files[0][0].name} is {first.format}")
    keys = Proposal(
        format=first.format, **given.model_dump(include=_GIVEN_KEYS | _FOUND_KEYS, exclude_none=True)
    )
    if any(found.settings.header_row == 0 for _, found in files):
        keys["header_row"] = _shared(files, "header_row", "headers")
        if first.delimiter:
            keys["delimiter"] = _shared(files, "delimiter", "separators")
    if first.excel and all(found.settings.excel == first.excel for _, found in files):
        keys["excel"] = {"sheet": first.excel.sheet}
    keys["columns"] = _columns(files, given, sample_rows)
    return keys


def _columns(files: list[File], given: ReadSettings, sample_rows: int | None) -> list[ColumnProposal]:
    known: dict[str, str] = {}
    spellings = [_spelling(found.names, known) for _, found in files]
    forms = ValueForms(given)

    def cells(file: File, spelling: dict[str, str], only: set[str] | None) -> Iterator[CellBlock]:
        for block in _blocks(*file, sample_rows):
            kept = {name: column for name, column in block.columns.items() if spelling[name] in (only or ())}
            yield forms.plain(block, spelling) if only is None else replace(block, columns=kept)

    def inferred(only: set[str] | None) -> dict[str, dict[str, Any]]:
        pairs = zip(files, spellings, strict=True)
        return infer_columns([FileSample(f[1], partial(cells, f, names, only), names) for f, names in pairs])

    found = inferred(None)
    # In these, what looked like a null word or a currency is part of the text.
    as_written = {name for name in found if not forms.fits(name, found[name]["type"])}
    if as_written:
        found |= {name: keys for name, keys in inferred(as_written).items() if name in as_written}
    lists, is_xml = {column.source for column in given.columns}, given.format == "xml"
    taken: set[str] = set()
    columns = []
    for name in filter(None, found):
        dest = re.sub(r"[.@#]+", "_", name).strip("_") if is_xml else name
        columns.append(column := ColumnProposal(source=name, dest=_dest(dest, taken), **found[name]))
        forms.describe(column, name not in as_written)
        if name in lists:
            column["type"] = "json"
            column.comment("", f"{shown(name)} repeats, or mixes text and elements, so it is a JSON array.")
    return columns


def _spelling(names: list[str], known: dict[str, str]) -> dict[str, str]:
    """Each name as the first file that had it spelt it. `known` holds those, by their folded form."""
    first = {name: known.setdefault(fold(name), name) for name in names}
    return {name: name if earlier in names else earlier for name, earlier in first.items()}


def _blocks(source: SourceFile, found: DetectedTable, most: int | None) -> Iterator[CellBlock]:
    scan = text_scan(source._replace(accepted=True), found.settings, found.names)
    with _attributed_to(source):
        for block in read_cells(source.content, scan):
            if most is None and block.ragged:
                raise scan.refuse("wrong_cell_count", block.ragged[0].cause, block.ragged[0].line)
            if most is not None and block.rows >= most:
                columns = {name: column[:most] for name, column in block.columns.items()}
                native = {name: flags[:most] for name, flags in block.native.items()}
                yield CellBlock(most, columns, block.lines, native)
                return
            most = most and most - block.rows
            yield block


def _dest(name: str, taken: set[str]) -> str:
    dest = re.sub(r"[\x00-\x1f]+", " ", name)
    if dest.lower() in RESERVED_NAMES or dest.lower().startswith("_filedge_"):
        dest = f"file{dest}"
    while dest.lower() in taken:
        dest += "_"
    taken.add(dest.lower())
    return dest
