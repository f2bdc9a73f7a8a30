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
from filedge_dagster.readers.contract import ReadAgain, SourceFile
from filedge_dagster.readers.formats.registry import read_cells
from filedge_dagster.readers.inference.column_types import FileSample, infer_columns
from filedge_dagster.readers.inference.detect import DetectedTable, detect_table, text_columns
from filedge_dagster.readers.inference.table_bounds import find_footer
from filedge_dagster.readers.reader import Reader
from filedge_dagster.readers.scan import CellBlock, ColumnMatcher, FileScan, fold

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
    """`format`, `columns` and what else these files need, as keys of a pipeline.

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
        raise BadInput(
            "no_columns",
            f"{sources[0].name if sources else 'the folder'}: there is nothing in it to name a column",
        )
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


def _scan(source: SourceFile, found: DetectedTable) -> FileScan:
    # Only where a column is no string does the NDJSON reader say which values are JSON strings.
    kind = "integer" if found.settings.format == "ndjson" else "string"
    return FileScan(
        source.name, found.settings, ColumnMatcher(text_columns(found.names, kind)), accepted=True
    )


def _footers(source: SourceFile, found: DetectedTable) -> Iterator[DetectedTable]:
    """The file without the notes at its end, and then with one row less each time."""
    scan = _scan(source, found)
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
    """A proposal under which each file was seen to load. The reader itself tells which rows are totals."""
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
    """The code of a refusal that another setting would settle. None if the file loads."""
    settings = ReadSettings(
        **keys | {"skip_footer": found.settings.skip_footer}, limits=found.settings.limits
    )
    stream = Reader(settings, dry_run=True).open(source)
    try:
        try:
            deque(stream.tables(), maxlen=0)
        except ReadAgain:
            deque(stream.tables(), maxlen=0)
    except BadInput as error:
        if error.code == "totals_row" or (error.code == "rows_above_header" and "header_row" not in keys):
            return error.code
        raise UnloadableFile(source, error) from None
    return None


def _shared(files: list[File], key: str, what: str) -> Any:
    """The value that a setting has in all files."""
    names = {getattr(found.settings, key): source.name for source, found in files}
    if len(names) > 1:
        (one, first), (other, second), *_ = names.items()
        cause = f"their {what} differ: {first} needs {key}: {one or 0}, and {second} needs {other or 0}"
        remedy = "Keep them in two folders" + ", or give --skip-footer 0 if it is all data" * (
            key == "skip_footer"
        )
        raise BadInput("files_differ", f"the files cannot share a pipeline, as {cause}. {remedy}")
    return next(iter(names))


def _proposal(files: list[File], given: ReadSettings, sample_rows: int | None) -> dict[str, Any]:
    first = files[0][1].settings
    for source, found in files:
        if (kind := found.settings.format) != first.format and {kind, first.format} != {"csv", "tsv"}:
            raise BadInput("wrong_format", f"{source.name}: {kind}, but {files[0][0].name} is {first.format}")
    keys: dict[str, Any] = {
        "format": first.format,
        **given.model_dump(include=_GIVEN_KEYS, exclude_none=True),
    }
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
    return keys | {
        "columns": [{"source": name, "dest": _dest(name, taken), **rest} for name, rest in columns if name]
    }


def _spelling(names: list[str], known: dict[str, str]) -> dict[str, str]:
    """Each name as the first file that had it spelt it. `known` holds those, by their folded form."""
    first = {name: known.setdefault(fold(name), name) for name in names}
    return {name: name if earlier in names else earlier for name, earlier in first.items()}


def _blocks(source: SourceFile, found: DetectedTable, most: int | None) -> Iterator[CellBlock]:
    scan = _scan(source, found)
    with _attributed_to(source):
        for block in read_cells(source.content, scan):
            if most is None and block.ragged:
                raise scan.refuse("wrong_cell_count", block.ragged[0].cause, block.ragged[0].line)
            if most is not None and block.rows >= most:
                columns = {name: column[:most] for name, column in block.columns.items()}
                yield CellBlock(
                    most, columns, block.lines, {name: flags[:most] for name, flags in block.native.items()}
                )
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
