"""Suggests the settings under which some files load unchanged."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from filedge_dagster.config.columns import RESERVED_NAMES
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.inference.column_types import FileSample, infer_columns
from filedge_dagster.readers.inference.detect import DetectedTable, detect_table, text_scan
from filedge_dagster.readers.inference.table_bounds import find_footer
from filedge_dagster.readers.names import fold
from filedge_dagster.readers.reader import Reader
from filedge_dagster.readers.scan import CellBlock

File = tuple[SourceFile, DetectedTable]

_GIVEN_KEYS = {"encoding", "delimiter", "header_row", "skip_footer", "date_format", "decimal_mark"}
_TABULAR = ("csv", "tsv", "excel")


class UnloadableFile(BadInput):
    """One of the files cannot be read, or does not fit the settings that the others need."""

    def __init__(self, source: SourceFile, error: BadInput) -> None:
        flag = " On the command line, that is --encoding." if error.code == "invalid_encoding" else ""
        super().__init__(error.code, f"{error.detail}.{flag}" if flag else error.detail)
        self.name = source.name


def suggest_settings(
    sources: Sequence[SourceFile], *, given: ReadSettings | None = None, sample_rows: int | None = None
) -> dict[str, Any]:
    """Returns `format`, `columns` and any other pipeline keys that these files need.

    A column gets a type only if every value in every file reads as that type, so 007 stays text, and is
    required if every row fills it. `given` holds what is already known. Each file is read under the result,
    unless `sample_rows` limits the rows to judge by. Parquet with a column that no declared type can hold
    gets no `columns`.
    Raises `UnloadableFile` for a file that would not load, and `BadInput` if they disagree or have no
    columns.
    """
    given = given or ReadSettings()
    files = []
    for source in sources:
        with _attributed_to(source):
            if (found := detect_table(source, given)).names:
                files.append((source, found))
    if not files:
        name = sources[0].name if sources else "the folder"
        raise BadInput("no_columns", f"{name}: there is nothing in it to name a column")
    try:
        return _proposal(files, given, sample_rows) if sample_rows else _checked_proposal(files, given)
    except BadInput as error:
        if error.code != "unsupported_column":
            raise
        return {"format": "parquet"}


@contextmanager
def _attributed_to(source: SourceFile) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise UnloadableFile(source, error) from None


def _footers(source: SourceFile, found: DetectedTable) -> Iterator[DetectedTable]:
    """Yields the table without its closing notes, and then with one more row skipped each time."""
    scan = text_scan(source._replace(accepted=True), found.settings, found.names)
    if found.settings.skip_footer is not None or found.settings.format not in _TABULAR:
        yield found
    else:
        with _attributed_to(source):
            sizes = find_footer(read_cells(source.content, scan), scan)
        for size in sizes:
            yield found._replace(settings=found.settings.model_copy(update={"skip_footer": size or None}))
    cause = "its last rows look like totals. Give --skip-footer with the number of lines to leave out"
    raise UnloadableFile(source, scan.refuse("totals_row", cause))


def _checked_proposal(files: list[File], given: ReadSettings) -> dict[str, Any]:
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
        keys |= {"skip_footer": footer}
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


def _proposal(files: list[File], given: ReadSettings, sample_rows: int | None) -> dict[str, Any]:
    first = files[0][1].settings
    for source, found in files:
        if (kind := found.settings.format) != first.format and {kind, first.format} != {"csv", "tsv"}:
            raise BadInput("wrong_format", f"{source.name}: {kind}, but {files[0][0].name} is {first.format}")
    keys = {"format": first.format, **given.model_dump(include=_GIVEN_KEYS, exclude_none=True)}
    if any(found.settings.header_row == 0 for _, found in files):
        keys["header_row"] = _shared(files, "header_row", "headers")
        if first.delimiter:
            keys["delimiter"] = _shared(files, "delimiter", "separators")
    if first.excel and all(found.settings.excel == first.excel for _, found in files):
        keys["excel"] = {"sheet": first.excel.sheet}
    known: dict[str, str] = {}
    samples = [
        FileSample(found, partial(_blocks, source, found, sample_rows), _spelling(found.names, known))
        for source, found in files
    ]
    taken: set[str] = set()
    columns = infer_columns(samples).items()
    keys["columns"] = [{"source": name, "dest": _dest(name, taken), **rest} for name, rest in columns if name]
    return keys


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
