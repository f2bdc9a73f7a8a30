"""Checks each row's `_rivet_row_hash` against the text of the columns that it covers."""

from collections.abc import Callable, Iterator
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.rivet import cells
from filedge_dagster.manifests.rivet.model import RivetManifest
from filedge_dagster.manifests.rivet.schemas import source_columns

RENDER = "xxh3-128-i64-arrow-display-us-v2"
_PLAIN_EXPONENTS = {32: range(-6, 13), 64: range(-5, 16)}
"""By a float's width, the powers of ten that Rust writes out without an exponent."""


class _NoText(Exception):
    """Raised for values whose text form in Rivet is not known."""


class RowHashes:
    """Recomputes the row hashes of each table of a run, and reports those that differ."""

    def __init__(self, manifest: RivetManifest, location: str) -> None:
        self._manifest, self._location = manifest, location
        self._contract = manifest.row_hash if manifest.row_hash and manifest.row_hash.covered else None
        self._obstacle: Finding | None = None
        self._wrong: dict[str, tuple[int, int]] = {}
        if self._contract and self._contract.render != RENDER:
            cause = f"the row hash's render {self._contract.render!r:.80} is unknown"
            self._obstacle = Finding.warning("cannot_verify", location, cause, "row_hash")

    def add(self, table: pa.Table, part: str, rows_before: int) -> None:
        contract = self._contract
        if not contract or self._obstacle:
            return
        covered = contract.covered
        if not isinstance(covered, list):
            names = (field.name for field in source_columns(table.schema, self._manifest))
            covered = [name for name in names if name != contract.column]
        if absent := [name for name in [contract.column, *covered] if name not in table.column_names]:
            cause = f"the row hash needs the column {absent[0]!r}, which the parts lack"
            self._obstacle = Finding.error("row_hash_mismatch", self._location, cause, absent[0])
            return
        if self._manifest.format != "parquet" or not covered:
            return  # CSV has lost the types that the text depends on.
        stored = cells.storage(table[contract.column])
        if stored.type != pa.int64():
            cause = f"the column {contract.column!r} is {stored.type}, not int64"
            self._obstacle = Finding.error("row_hash_mismatch", self._location, cause, contract.column)
            return
        try:
            rows = cells.concatenate(*(_framed(cells.storage(table[name])) for name in covered))
        except _NoText as error:
            cause = f"the row hash's text for {error} is not known"
            self._obstacle = Finding.warning("cannot_verify", self._location, cause, "row_hash")
            return
        wrong = pc.indices_nonzero(pc.not_equal(_hashes(rows), stored).fill_null(True))
        if len(wrong):
            first, count = self._wrong.get(part, (rows_before + wrong[0].as_py() + 1, 0))
            self._wrong[part] = (first, count + len(wrong))

    def findings(self) -> Iterator[Finding]:
        if self._obstacle:
            yield self._obstacle
        for part, (first, count) in self._wrong.items():
            cause = f"the row hash does not match in {count:,} of its rows, first in row {first:,}"
            yield Finding.error("row_hash_mismatch", part, cause)


def _hashes(rows: pa.Array) -> pa.Array:
    # A digest is big-endian, so once all are reversed each starts with its low half, and the last is first.
    digests = b"".join(map(xxh3_128_digest, cells.each(rows)))[::-1]
    low_halves = memoryview(digests).cast("q")[-2::-2].tobytes()
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(low_halves)])


def _framed(column: pa.Array) -> pa.Array:
    if not pa.types.is_list(column.type):
        return cells.framed(1, _text(column), null=b"\0")
    elements = cells.join_elements(column, _framed(cells.storage(column.values)))
    counted = cells.concatenate(cells.constant(b"\1"), cells.u32(column.value_lengths()), elements)
    return counted.fill_null(cells.constant(b"\0"))


def _text(column: pa.Array) -> pa.Array:
    """Values as Rust's Arrow formatter writes them."""
    kind = column.type
    if kind in (pa.string(), pa.large_string()):
        return column
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string())
    if kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return _hexadecimal(column.cast(cells.BYTES))
    if pa.types.is_decimal(kind) and kind.scale >= 0:
        text = column.cast(pa.string())
        return _rewrite(text, pc.match_substring(text, "E"), lambda value: f"{Decimal(value):f}")
    if kind in (pa.float32(), pa.float64()):
        return _float_text(column)
    if pa.types.is_timestamp(kind) and kind.tz in (None, "UTC") and kind.unit == "us":
        text = pc.replace_substring(_calendar_text(column.view(pa.timestamp("us"))), " ", "T")
        return cells.concatenate(_trim_fraction(text), cells.constant(b"Z" if kind.tz else b""))
    if kind == pa.date32():
        return _calendar_text(column)
    if kind == pa.time64("us"):
        return _trim_fraction(_calendar_text(column))
    raise _NoText(f"the type {kind}")


def _rewrite(text: pa.Array, where: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Changes the few values for which Arrow's own text differs."""
    where = where.fill_null(False)
    if not where.true_count:
        return text
    return pc.replace_with_mask(text, where, pa.array(map(change, text.filter(where).to_pylist()), text.type))


def _hexadecimal(column: pa.Array) -> pa.Array:
    _, offsets, data = column.buffers()
    offsets = pa.Array.from_buffers(pa.int64(), column.offset + len(column) + 1, [None, offsets])
    digits = pa.py_buffer(data.to_pybytes().hex().encode() if data else b"")
    buffers = [column.buffers()[0], pc.multiply(offsets, 2).buffers()[1], digits]
    return pa.Array.from_buffers(cells.BYTES, len(column), buffers, offset=column.offset)


def _float_text(column: pa.Array) -> pa.Array:
    plain = _PLAIN_EXPONENTS[column.type.bit_width]

    def restyle(value: str) -> str:
        number = Decimal(value)
        if not number.is_finite():
            return "NaN" if number.is_nan() else value
        if number.adjusted() not in plain:
            return f"{number:e}".replace("e+", "e")
        return f"{number:f}" if number != number.to_integral_value() else f"{number:f}.0"

    text = column.cast(pa.string())
    whole = pc.match_substring_regex(text, r"^-?\d+$")
    text = pc.if_else(whole, pc.binary_join_element_wise(text, ".0", ""), text)
    return _rewrite(text, pc.match_substring_regex(text, r"[en]|^-?0\.00000"), restyle)


def _calendar_text(column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pc.starts_with(text, "<").true_count:
        raise _NoText(f"a {column.type} value beyond the calendar")
    return _rewrite(text, pc.match_substring_regex(text, r"^\d{5}"), lambda value: f"+{value}")


def _trim_fraction(text: pa.Array) -> pa.Array:
    """From six fraction digits to none, three or six."""
    text = text.cast(pa.binary())
    shorter = pc.if_else(pc.ends_with(text, "000"), pc.binary_slice(text, 0, -3), text)
    return pc.if_else(pc.ends_with(text, ".000000"), pc.binary_slice(text, 0, -7), shorter)
