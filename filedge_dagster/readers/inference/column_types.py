"""Infers the type of each column from its values in some files."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.arrays import is_in, matches
from filedge_dagster.readers.inference.detect import DetectedTable
from filedge_dagster.readers.names import words
from filedge_dagster.readers.scan import CellBlock
from filedge_dagster.readers.types.converter import Converter
from filedge_dagster.readers.types.date_columns import TimestampConverter
from filedge_dagster.readers.types.registry import converter_for

_CODE = (
    r"^\s*(-?0[0-9]|\+|\([0-9]+\)|[0-9]+-\s*$)|[0-9][ _'][0-9]|^[0-9]+[eE][0-9]+$|"
    r"^([2-6][0-9]{15}|[0-9]{19,})$|^\s*(?i:nan|inf)[a-z]*\s*$"
)
_MONEY = "decimal(18,2)"
_CENTS = r"[.,][0-9]{2}\s*$"
_MONEY_NAME = re.compile(
    r"(^| )(amount|amt|price|cost|fee|(sub)?total|balance|revenue|salary|tax|debit|credit|betrag|preis)s?"
    r"( (usd|eur|gbp|net|gross|due|paid))?$"
)
_DAY = r"^\s*[0-9]+\s*$"
# For each type, in order of preference, the cells that it would take but change.
_TYPES = {
    "boolean": r"^\s*(?i:[01tfyn])\s*$",
    "integer": rf"{_CODE}|[.eE]|{_CENTS}",
    _MONEY: rf"{_CODE}|[eE]",
    "float": _CODE,
    "date": rf"{_DAY}|W|:",
    "timestamp": rf"{_DAY}|W",
    "json": r"^\s*[^\s\[{]",
}
# The types that a format can only write as text. Any other value that it marks as text stays text.
_WRITTEN_AS_TEXT = {"excel": (), "parquet": ("json",), "avro": ("json",), "orc": ("json",)}
_CODE_NAME = re.compile(
    r"(^| )(zip|zipcode|postal|postcode|plz|code|(tele)?phone|tel|mobile|fax|account|acct|iban|card|sku|"
    r"ean|upc|gtin|isbn|ssn|barcode|routing)( ?(code|number|num|nr|no))?( ?[0-9]+)?$"
)


@dataclass
class FileSample:
    """One file, and what its values have shown so far."""

    found: DetectedTable
    blocks: Callable[[], Iterator[CellBlock]]
    spelling: dict[str, str]
    """The name that each of its columns goes by in all the files."""
    trials: dict[str, list[Converter]] = field(default_factory=dict)
    """For each column with a value, a converter for each type that it may still have."""
    rows: int = 0
    filled: dict[str, int] = field(default_factory=dict)


def infer_columns(samples: Sequence[FileSample]) -> dict[str, dict[str, Any]]:
    """Returns each column's `type`, `required`, and any `date_format` or `decimal_mark` that was proven."""
    for sample in samples:
        _survey(sample)
    proven: dict[tuple[str, str], list[dict[str, str]]] = {}
    for sample in samples:
        for name, converters in sample.trials.items():
            for converter in converters:
                converter.finish_survey()
                if inferred := converter.inferred():
                    proven.setdefault((name, converter.column.type), []).append(inferred)
    # What one file proves holds for the others, unless another proves the opposite.
    agreed = {key: found[0] for key, found in proven.items() if found.count(found[0]) == len(found)}
    for sample in samples:
        for name, converters in sample.trials.items():
            for at, converter in enumerate(converters):
                if inferred := agreed.get((name, converter.column.type), {}):
                    converters[at] = _converter(name, converter.column.type, sample.found.settings, inferred)
        for block in sample.blocks():
            for written, column in block.columns.items():
                converters = sample.trials.get(sample.spelling[written], [])
                converters[:] = [c for c in converters if _takes(c, column, block.native.get(written))]
    columns = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.spelling.values()):
        trials = [sample.trials[name] for sample in samples if name in sample.trials]
        tried = [[each.column.type for each in converters] for converters in trials]
        kind = next((kind for kind in (tried or [[]])[0] if all(kind in kinds for kinds in tried)), "string")
        zoned = {each.has_zone for each in chain(*trials) if isinstance(each, TimestampConverter)}
        if kind == "timestamp" and len(zoned) > 1:
            kind = "string"
        always = all(sample.filled.get(name, 0) == sample.rows for sample in samples)
        everywhere = all(name in sample.spelling.values() for sample in samples)
        required = bool(tried) and always and everywhere
        columns[name] = {"type": kind, "required": required, **agreed.get((name, kind), {})}
    return columns


def _converter(name: str, kind: str, settings: ReadSettings, inferred: dict[str, Any]) -> Converter:
    # Nothing is declared yet, so commas between cells do not make "1,234" a whole number.
    delimiter = None if kind == "integer" else settings.delimiter
    return converter_for(Column.model_construct(source=name, type=kind, **inferred), settings, delimiter)


def _survey(sample: FileSample) -> None:
    """Counts the values, drops the types that would change one, and surveys date orders and decimal marks."""
    settings = sample.found.settings
    for block in sample.blocks():
        sample.rows += block.rows
        for written, column in block.columns.items():
            name = sample.spelling[written]
            present = _present(column, settings)
            if not present.true_count:
                continue
            sample.filled[name] = sample.filled.get(name, 0) + present.true_count
            if name not in sample.trials:
                kinds = [kind for kind in _kinds(column.type) if not _is_code(name, kind, settings)]
                sample.trials[name] = [_converter(name, kind, settings, {}) for kind in kinds]
            if column.type != pa.string():
                continue
            values = pc.filter(column, present)
            native = block.native.get(written)
            texts = values if native is None else pc.filter(column, pc.and_not(present, native))
            trials = sample.trials[name]
            if len(texts) and _marks_text(sample.found, written, texts):
                allowed = _WRITTEN_AS_TEXT.get(str(settings.format), ("date", "timestamp"))
                trials[:] = [each for each in trials if each.column.type in allowed]
            trials[:] = [each for each in trials if not _changes(each.column.type, values, settings)]
            if any(each.column.type == _MONEY for each in trials) and not _is_money(name, values):
                trials[:] = [each for each in trials if each.column.type != _MONEY]
            for converter in trials:
                converter.survey(texts)


def _marks_text(found: DetectedTable, name: str, texts: pa.Array) -> bool:
    """Whether the file says that these values are text."""
    if found.settings.format not in ("csv", "tsv"):
        return found.settings.format != "xml"
    # Quotes that a separator in the value needs do not mark it as text.
    return name in found.quoted and not matches(texts, re.escape(str(found.settings.delimiter))).true_count


def _is_code(name: str, kind: str, settings: ReadSettings) -> bool:
    """Whether a number type is wrong for a column of this name, such as a postcode."""
    is_number = kind in ("integer", _MONEY, "float")
    return is_number and not settings.is_self_describing and bool(_CODE_NAME.search(words(name)))


def _is_money(name: str, values: pa.Array) -> bool:
    """Whether a column is named like an amount, or has two decimals in every value."""
    return bool(_MONEY_NAME.search(words(name))) or not matches(values, _CENTS).false_count


def _kinds(kind: pa.DataType) -> list[str]:
    if pa.types.is_decimal(kind):
        return [f"decimal({kind.precision},{kind.scale})"] if kind.precision <= 38 and kind.scale >= 0 else []
    if pa.types.is_floating(kind):
        return ["float"]
    if pa.types.is_integer(kind):
        return ["integer", "float"]
    return ["timestamp"] if pa.types.is_timestamp(kind) else list(_TYPES)


def _present(column: pa.Array, settings: ReadSettings) -> pa.Array:
    """Which cells hold a value, and no word for a missing one."""
    if column.type != pa.string():
        return pc.is_valid(column)
    nulls = [word.lower() for word in settings.null_values]
    missing = is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), ["", *nulls])
    return pc.and_not(pc.is_valid(column), missing)


def _changes(kind: str, values: pa.Array, settings: ReadSettings) -> bool:
    """Whether this type would accept but alter some value, as `integer` would `007`."""
    pattern = _TYPES.get(kind, _CODE)
    if kind == "date" and settings.format == "excel":
        # A workbook holds a date as midnight.
        pattern = pattern.removesuffix("|:")
    return bool(matches(values, pattern).true_count)


def _takes(converter: Converter, column: pa.Array, native: pa.Array | None) -> bool:
    # Most wrong types fail on the first few cells, which spares the slow way through the rest.
    parts = [(column[:20], None if native is None else native[:20]), (column, native)]
    return not any(converter.convert(cells, flags)[1] for cells, flags in parts)
