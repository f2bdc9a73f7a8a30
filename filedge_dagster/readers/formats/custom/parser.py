"""Calls a reader of the user's own, and turns the dicts or Arrow batches that it yields into cells."""

import inspect
import io
import traceback
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from filedge_dagster.core.errors import ConfigError
from filedge_dagster.readers.formats.custom.importing import ReadFunction, import_reader
from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload
from filedge_dagster.readers.formats.records.cells import record_blocks
from filedge_dagster.readers.formats.records.paths import Record
from filedge_dagster.readers.formats.typed_tables import cell_blocks
from filedge_dagster.readers.names import shown
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types.json_values import TooDeep

_BATCHES = (pa.RecordBatch, pa.Table)
_BATCH_ROWS = 1 << 17


def read(content: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    function = import_reader(str(scan.settings.reader), scan.settings.base)
    with binary_payload(content, scan) as stream:
        if stream is None:
            return
        items = _items(function, stream, scan)
        if (first := next(items, None)) is None:
            return
        items = chain([first], items)
        if isinstance(first, _BATCHES) and not scan.settings.skip_footer:
            yield from cell_blocks(_tables(items, scan), scan)
        else:
            yield from record_blocks(_records(items, scan), scan)


def _items(function: ReadFunction, stream: PeekableStream, scan: FileScan) -> Iterator[Any]:
    """Yields what the function yields. Its errors fail the file, unless the storage or an import failed."""
    name, rows = scan.settings.reader, 0
    try:
        result = function(io.BufferedReader(stream))
        for item in [result] if result is None or isinstance(result, (Mapping, *_BATCHES)) else result:
            if not isinstance(item, (Mapping, *_BATCHES)):
                break
            rows += len(item) if isinstance(item, _BATCHES) else 1
            yield item
        else:
            # A function that catches the storage's error would otherwise load a part of the file.
            if stream.failure:
                raise stream.failure
            return
    except (Exception, SystemExit) as error:  # noqa: BLE001
        if stream.failure:
            raise stream.failure from None
        if isinstance(error, ImportError):
            raise ConfigError("invalid_config", f"reader: {name} cannot be imported ({error})") from None
        raised = f"{type(error).__name__}{_place(error, function)}"
        # The message may quote a cell.
        said = f": {shown(error)}" if scan.may_show_text else ". `validate` shows its message"
        _fail(scan, f"after {rows:,} {'row' if rows == 1 else 'rows'}, {name} raised {raised}{said}")
    _fail(scan, f"{name} gave {type(item).__name__}, and must yield dicts or Arrow batches")


def _fail(scan: FileScan, cause: str) -> NoReturn:
    raise scan.refuse("reader_failed", f"{cause}. Mend the file, or mend the reader and requeue it") from None


def _place(error: BaseException, function: ReadFunction) -> str:
    """Names the last line of the function's own module that the error passed."""
    file = getattr(inspect.getmodule(function), "__file__", "")
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f" in {Path(file).name}, line {lines[-1]}" if lines else ""


def _tables(items: Iterator[Any], scan: FileScan) -> Iterator[pa.Table]:
    for item in items:
        if not isinstance(item, _BATCHES):
            _fail(scan, f"{scan.settings.reader} gave a dict after an Arrow batch, and must keep to one kind")
        table = pa.table(item)
        yield from (table.slice(start, _BATCH_ROWS) for start in range(0, len(table) or 1, _BATCH_ROWS))


def _records(items: Iterator[Any], scan: FileScan) -> Iterator[tuple[Record, int]]:
    rows = chain.from_iterable(item.to_pylist() if isinstance(item, _BATCHES) else [item] for item in items)
    for number, row in enumerate(rows, 1):
        try:
            record = _copied(row, scan.settings.limits.nesting)
        except UnicodeDecodeError:
            _fail(scan, f"record {number}: {scan.settings.reader} gave bytes that are not UTF-8 text")
        except RecursionError:
            raise scan.refuse(
                "limit_exceeded", str(TooDeep(scan.settings.limits.nesting, 0)), number
            ) from None
        yield record, sum(len(value) for value in record.values() if type(value) is str)


def _copied(value: Any, room: int) -> Any:
    """Returns a value in plain types. It is a copy, because a reader may fill the same dict again."""
    if value is None or type(value) in (str, int, float, bool, Decimal) or hasattr(value, "isoformat"):
        return value
    if isinstance(value, Mapping | list | tuple):
        if not room:
            raise RecursionError
        if isinstance(value, Mapping):
            return {str(key): _copied(inner, room - 1) for key, inner in value.items()}
        return [_copied(inner, room - 1) for inner in value]
    if isinstance(value, bytes | bytearray):
        return value.decode()
    return float(value) if isinstance(value, float) else str(value)
