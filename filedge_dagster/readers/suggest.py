"""Suggests the settings under which some files load unchanged."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from filedge_dagster.config.columns import RESERVED_NAMES, Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers import kernels
from filedge_dagster.readers.contract import Source
from filedge_dagster.readers.convert import Converter
from filedge_dagster.readers.explore import discover, text_columns
from filedge_dagster.readers.formats import read_cells
from filedge_dagster.readers.kernels import Array, call
from filedge_dagster.readers.plan import converter_for
from filedge_dagster.readers.scan import Cells, Scan, Wanted, fold

_CODE = (
    r"^\s*(-?0[0-9]|\+|\()|[0-9][ _'][0-9]|-\s*$|^[0-9]+[eE][0-9]+$|^[0-9]{19,}$|^\s*(?i:nan|inf)[a-z]*\s*$"
)
_DAY = r"^\s*[0-9]+\s*$"
# For each type, in order of preference, the cells that it would take but change.
_TYPES = {
    "boolean": r"^\s*(?i:[01tfyn])\s*$",
    "integer": rf"{_CODE}|[.eE]",
    "float": _CODE,
    "date": rf"{_DAY}|W|:",
    "timestamp": rf"{_DAY}|W",
    "json": r"^\s*[^\s\[{]",
}


def suggest_settings(
    sources: Sequence[Source], *, given: ReadSettings | None = None, sample_rows: int | None = None
) -> dict[str, Any]:
    """`format`, `columns` and what else these files need, as keys of a pipeline.

    A column gets a type only if every value in every file reads as that type, so 007 stays text. No column is
    required. `given` holds what is already known, and `sample_rows` limits the rows read from each file.
    Parquet with a column that no declared type can hold gets no `columns`.
    Raises `BadInput` if a file cannot be read or none has columns.
    """
    given = given or ReadSettings()
    found = [(source, *discover(source, given)) for source in sources]
    found = [(source, settings, names) for source, settings, names in found if names]
    if not found:
        raise BadInput(
            "no_columns", f"{sources[0].name if sources else 'the folder'}: nothing names a column"
        )
    try:
        return _suggested(found, given, sample_rows)
    except BadInput as error:
        if error.code != "unsupported_column":
            raise
        return {"format": "parquet"}


def _suggested(
    found: list[tuple[Source, ReadSettings, list[str]]], given: ReadSettings, sample_rows: int | None
) -> dict[str, Any]:
    first = found[0][1]
    spellings: dict[str, str] = {}
    possible: dict[str, list[str] | None] = {}
    for source, settings, names in found:
        if settings.format != first.format and {settings.format, first.format} != {"csv", "tsv"}:
            raise BadInput(
                "wrong_format", f"{source.name}: {settings.format}, but {found[0][0].name} is {first.format}"
            )
        for name, types in _types_in(source, settings, names, sample_rows).items():
            if name not in possible and spellings.get(fold(name), name) not in names:
                name = spellings.get(fold(name), name)
            spellings.setdefault(fold(name), name)
            known = possible.get(name)
            possible[name] = (
                known if types is None else [kind for kind in types if known is None or kind in known]
            )
    taken: set[str] = set()
    columns = [
        {"source": name, "dest": _dest(name, taken), "type": (types or ["string"])[0], "required": False}
        for name, types in possible.items()
        if name
    ]
    keys: dict[str, Any] = {"format": first.format}
    keys |= given.model_dump(
        include={"encoding", "delimiter", "date_format", "decimal_mark"}, exclude_none=True
    )
    if first.excel and all(settings.excel == first.excel for _, settings, _ in found):
        keys["excel"] = {"sheet": first.excel.sheet}
    return {**keys, "columns": columns}


def _types_in(
    source: Source, settings: ReadSettings, names: list[str], most: int | None
) -> dict[str, list[str] | None]:
    """The types that each column can have. None for a column without a value."""
    scans: list[Scan] = []

    def cells() -> Iterator[Cells]:
        scans.append(Scan(source.name, settings, Wanted(text_columns(names))))
        left = most
        for block in read_cells(source.content, scans[-1]):
            if block.ragged and most is None:
                raise scans[-1].refuse("wrong_cell_count", block.ragged[0].cause, block.ragged[0].line)
            if left is not None:
                block.columns = {name: column[:left] for name, column in block.columns.items()}
                block.native = {name: column[:left] for name, column in block.native.items()}
                left -= block.rows
            yield block
            if left is not None and left <= 0:
                return

    trials: dict[str, list[Converter]] = {}
    for block in cells():
        for name, column in block.columns.items():
            if name not in trials and _has_values(column, settings):
                # Nothing is declared yet, so commas between cells do not make "1,234" a whole number.
                delimiter = ";" if scans[-1].report.dialect.get("delimiter") == ";" else None
                trials[name] = [
                    converter_for(Column.model_construct(source=name, type=kind), settings, delimiter)
                    for kind in _kinds(column.type)
                ]
            if name in trials and column.type == pa.string():
                trials[name] = [
                    each for each in trials[name] if not _changes(each.column.type, column, settings)
                ]
                for converter in trials[name]:
                    converter.survey(column)
    for converters in trials.values():
        for converter in converters:
            converter.settle()
    for block in cells():
        for name, column in block.columns.items():
            if name in trials:
                trials[name] = [each for each in trials[name] if _takes(each, column, block.native.get(name))]
    return {name: [each.column.type for each in trials[name]] if name in trials else None for name in names}


def _kinds(kind: pa.DataType) -> list[str]:
    if pa.types.is_decimal(kind):
        return [f"decimal({kind.precision},{kind.scale})"] if kind.precision <= 38 and kind.scale >= 0 else []
    if pa.types.is_floating(kind):
        return ["float"]
    if pa.types.is_integer(kind):
        return ["integer", "float"]
    return ["timestamp"] if pa.types.is_timestamp(kind) else list(_TYPES)


def _has_values(column: Array, settings: ReadSettings) -> bool:
    nothing = (
        kernels.is_in(column, ["", *settings.null_values]).true_count if column.type == pa.string() else 0
    )
    return bool(column.null_count + nothing < len(column))


def _changes(kind: str, texts: Array, settings: ReadSettings) -> bool:
    values = call("filter", texts, call("invert", kernels.is_in(texts, list(settings.null_values))))
    pattern = _TYPES.get(kind, _CODE)
    if kind == "date" and settings.format == "excel":
        # A workbook holds a date as midnight.
        pattern = pattern.removesuffix("|:")
    return bool(kernels.matches(values, pattern).true_count)


def _takes(converter: Converter, column: Array, native: Array | None) -> bool:
    # Most wrong types fail on the first few cells, which spares the slow way through the rest.
    parts = [(column[:20], None if native is None else native[:20]), (column, native)]
    return not any(converter.convert(cells, flags)[1] for cells, flags in parts)


def _dest(name: str, taken: set[str]) -> str:
    dest = re.sub(r"[\x00-\x1f]+", " ", name)
    if dest.lower() in RESERVED_NAMES or dest.lower().startswith("_filedge_"):
        dest = f"file{dest}"
    while dest.lower() in taken:
        dest += "_"
    taken.add(dest.lower())
    return dest
