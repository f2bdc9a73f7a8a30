"""Turns records, which are dicts of values by name, into blocks of cells."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from filedge_dagster.readers.formats import header
from filedge_dagster.readers.formats.records.paths import Misfit, Record, SourcePaths
from filedge_dagster.readers.formats.records.renames import RenameCheck
from filedge_dagster.readers.names import listed, shown
from filedge_dagster.readers.scan import RENAME_HINT, UNSPLIT, CellBlock, FileScan, RaggedRow
from filedge_dagster.readers.types import json_values

BLOCK_BYTES = 2 << 20
BLOCK_CELLS = 100_000


def record_blocks(records: Iterable[tuple[Record, int]], scan: FileScan) -> Iterator[CellBlock]:
    """Yields the cells of records that come with their rough size in bytes. Errors count records from 1."""
    scan.unit = "record"
    mapper, renames = RecordMapper(scan), RenameCheck(scan)
    scan.read_footer = lambda row, scratch: RecordMapper(scratch).cells(dict([row]))
    held: deque[tuple[int, Record]] = deque()
    block: dict[int, Record] = {}
    footer, width = scan.settings.skip_footer or 0, len(scan.matcher.types)
    number = size = cells = 0

    def finished() -> CellBlock:
        found = mapper.cells(block)
        renames.add(iter(found.records() if found.records else ()))
        return found

    for number, (record, length) in enumerate(records, 1):
        held.append((number, record))
        size, cells = size + length, cells + max(width, len(record), 1)
        if len(held) > footer:
            place, record = held.popleft()
            block[place] = record
        if size > BLOCK_BYTES or cells > BLOCK_CELLS:
            yield finished()
            block, size, cells = {}, 0, 0
    yield finished()
    scan.footer = list(held)
    if number > footer:
        mapper.check_found()
    renames.finish()


class RecordMapper:
    """Finds the declared columns in the records of one file."""

    def __init__(self, scan: FileScan) -> None:
        self._scan = scan
        self.paths = SourcePaths(scan.matcher)
        self._matched: dict[tuple[str, ...], dict[str, str]] = {}
        self._found_any = False

    def cells(self, records: dict[int, Record]) -> CellBlock:
        """Returns the cells of some records, which are given by their line or number."""
        scan = self._scan
        by_number = {number: self.named(record, number) for number, record in records.items()}
        self._refuse_unknown_records(by_number)
        ragged = self._take_misfits(by_number)
        numbers, named = list(by_number), list(by_number.values())
        columns, native = {}, {}
        for source, types in scan.matcher.types.items():
            values = [record.get(source) for record in named]
            # Other formats, and their repaired rows, hold JSON as text.
            as_json = "json" in types and scan.settings.format in ("ndjson", "json")
            texts = [v if type(v) is str and not as_json else _text(v, as_json) for v in values]
            try:
                columns[source] = pa.array(texts, pa.string())
            except UnicodeEncodeError as error:
                cause = f"{shown(source)} holds half of a surrogate pair, which is not a character"
                raise scan.refuse("invalid_encoding", cause, numbers[texts.index(error.object)]) from None
            if types - {"string", "json"}:
                native[source] = pa.array([type(value) is not str for value in values], pa.bool_())
        return CellBlock(len(named), columns, lambda: numbers, native, records=lambda: named, ragged=ragged)

    def named(self, record: Record, line: int) -> Record:
        """Returns the record with its declared keys and paths as keys, spelt as they are declared."""
        record = self.paths.flattened(record)
        if sources := self.match(tuple(record), line):
            return {sources.get(key, key): value for key, value in record.items()}
        return record

    def match(self, names: tuple[str, ...], line: int) -> dict[str, str]:
        """Notes the undeclared names, and returns the source of each name that is spelt another way."""
        if (respelt := self._matched.get(names)) is None:
            if UNSPLIT in names:
                cause = f"this row is not repaired yet. Fill in its columns, and remove {UNSPLIT}"
                raise self._scan.refuse("wrong_cell_count", cause, line)
            found = self._scan.matcher.match(names)
            keys = {source: names[places[0]] for source, places in found.items()}
            for source, places in found.items():
                is_shared = keys[source] != source and list(keys.values()).count(keys[source]) > 1
                if len(places) > 1 or is_shared:
                    cause = f"more than one key could be {shown(source)}, by its spelling or aliases"
                    is_json = self._scan.settings.format not in ("xml", None)
                    raise self._scan.refuse("malformed_json" if is_json else "repeated_header", cause, line)
            declared = set(keys.values())
            self._scan.note_undeclared(name for name in names if name not in declared)
            self._found_any |= bool(keys)
            respelt = {key: source for source, key in keys.items() if key != source}
            if len(self._matched) < 1000:
                self._matched[names] = respelt
        return respelt

    def check_found(self) -> None:
        """Refuses a file in which no record had any declared column."""
        if not self._found_any and self._scan.matcher.types:
            raise header.no_header(self._scan, list(self._scan.undeclared), "Check each source")

    def _refuse_unknown_records(self, records: dict[int, Record]) -> None:
        """Refuses a record without any declared key, which would load as a row of nulls."""
        scan = self._scan
        if not scan.matcher.types or scan.ignores_new_columns:
            return
        for number, record in records.items():
            if record.keys().isdisjoint(scan.matcher.types.keys()):
                show = shown if scan.names_are_certain else scan.quote
                found = f" It has {listed(record, show)}." if record else ""
                cause = (
                    "the record has none of the declared keys "
                    f"({listed(scan.matcher.types)}).{found} "
                    f"{RENAME_HINT}. If it is a footer, set skip_footer. "
                    "To take it as a row of nulls, set on_new_column: ignore"
                )
                raise scan.refuse("columns_changed", cause, number)

    def _take_misfits(self, records: dict[int, Record]) -> list[RaggedRow]:
        """Takes out the records that hold a `Misfit`, and returns them as bad rows."""
        ragged = []
        for number in [number for number, record in records.items() if Misfit in map(type, record.values())]:
            declared = {key: v for key, v in records[number].items() if key in self._scan.matcher.types}
            if misfits := {key: value for key, value in declared.items() if type(value) is Misfit}:
                source, first = next(iter(misfits.items()))
                text = json_values.dump(declared | {key: misfit.value for key, misfit in misfits.items()})
                ragged.append(RaggedRow(number, f"column {shown(source)} {first.cause}", text))
                del records[number]
        return ragged


def _text(value: Any, as_json: bool) -> str | None:
    if value is None or (as_json and value == ""):
        return None
    if as_json:
        return json_values.dump(value)
    if isinstance(value, str):
        return str.__str__(value)
    return value.isoformat() if hasattr(value, "isoformat") else json_values.dump(value)
