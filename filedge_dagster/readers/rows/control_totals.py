"""Adds up columns exactly, and reads the totals that senders claim for them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Context, Decimal
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import bounds
from filedge_dagster.readers.rows.conversion import ConvertedBlock
from filedge_dagster.readers.scan import FileScan, RaggedRow
from filedge_dagster.readers.types.number_columns import NumberConverter
from filedge_dagster.readers.types.registry import converter_for

_EXACT = Context(prec=5000, traps=[])


def parse_total(
    settings: ReadSettings, dest: str, text: str, dialect: Mapping[str, Any] | None = None
) -> Decimal:
    """Reads a claimed total as its column's values are written. Raises `ValueError` if it is no number.

    `dialect` is that of the file's report, which has any decimal mark that was worked out.
    """
    column = next(column for column in settings.columns if column.dest == dest)
    converter = converter_for(column, settings)
    assert isinstance(converter, NumberConverter)
    if column.implied_decimals:
        # A mark in the place where one is implied changes nothing.
        text = re.sub(rf"[.,](?=[0-9]{{{column.implied_decimals}}}[^0-9]*$)", "", text)
    inferred = (dialect or {}).get("columns", {}).get(column.source, {}).get("decimal_mark")
    if (total := converter.amount(text, inferred)) is None:
        raise ValueError(f"is not a number as the column {dest!r} has them")
    return total


def exact_sums(typed: ConvertedBlock, scan: FileScan) -> dict[str, Decimal]:
    """Returns the sums of a block's claimed columns, with the numbers of its bad rows."""
    sums = {}
    for converter, values in zip(typed.converters, typed.arrays, strict=True):
        if converter.column.dest in scan.summed and isinstance(converter, NumberConverter):
            sums[converter.column.dest] = added(
                [exact_sum(values), *_unconverted(typed, converter, values, scan)]
            )
    return sums


def added(numbers: Iterable[Decimal]) -> Decimal:
    """Adds without rounding."""
    return reduce(_EXACT.add, numbers, Decimal(0))


def exact_sum(values: pa.Array) -> Decimal:
    """Returns the sum of integers, decimals or floats. A float counts as its shortest print."""
    if pa.types.is_floating(values.type):
        return _sum_of_floats(values)
    # Arrow's sums overflow in silence.
    if pa.types.is_decimal(values.type) and values.type.precision > 28:
        values = pc.cast(values, pa.decimal256(76, values.type.scale))
    elif (
        pa.types.is_integer(values.type)
        and max(abs(end or 0) for end in bounds(values)) * len(values) >= 2**63
    ):
        values = pc.cast(values, pa.decimal128(38))
    return Decimal(pc.sum(values, min_count=0).as_py())


def _sum_of_floats(values: pa.Array) -> Decimal:
    for places in (2, 4, 8):
        # A number of up to 15 digits that gives the same float is that float's shortest print.
        wholes = pc.floor(pc.add(pc.multiply(values, 10.0**places), 0.5))
        fits = pc.and_(pc.equal(pc.divide(wholes, 10.0**places), values), pc.less(pc.abs(wholes), 1e15))
        if not fits.false_count:
            return _EXACT.scaleb(exact_sum(pc.cast(wholes, pa.int64())), -places)
    return added(Decimal(repr(value)) for value in values.drop_null().to_pylist())


def _unconverted(
    typed: ConvertedBlock, converter: NumberConverter, values: pa.Array, scan: FileScan
) -> Iterator[Decimal]:
    """Yields the numbers that are not among `values`: too wide for the type, or in a ragged row."""
    source, native = converter.column.source, typed.cells.native.get(converter.column.source)
    mark = converter.inferred().get("decimal_mark")
    for row in typed.problems:
        if not values[row].is_valid and (cell := typed.cells.column(source)[row]).is_valid:
            is_native = cell.type != pa.string() or (native is not None and native[row].as_py())
            yield converter.amount(cell.cast(pa.string()).as_py(), mark, is_native) or Decimal(0)
    for ragged in typed.cells.ragged:
        readings = (converter.amount(text, mark) for text in _likely_cells(ragged, source, scan))
        yield next((number for number in readings if number is not None), Decimal(0))


def _likely_cells(row: RaggedRow, source: str, scan: FileScan) -> list[str]:
    """The cells of a ragged row that may be a column's, counted from the left and from the right."""
    places = (
        at + shift
        for at, name in enumerate(scan.header)
        if name == source
        for shift in (0, len(row.cells) - len(scan.header))
    )
    return [row.cells[at] for at in places if 0 <= at < len(row.cells)]
