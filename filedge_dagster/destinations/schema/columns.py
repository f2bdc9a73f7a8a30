"""Describes how a field of the batches is stored in a column."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.names import quote
from filedge_dagster.destinations.schema.arrays import plain, plain_type


class ColumnStorage(NamedTuple):
    """A column type, spelled as the database reports it."""

    type: str
    convert: Callable[[pa.Array], pa.Array] | None = None
    """Turns plain values into what the driver sends. Raises `ValueError` rather than change one."""
    sorts: bool = True
    """Whether the database can compare two stored values as the originals compare."""
    arrow: pa.DataType = None
    """For a `PackageStore`, the type of the converted values."""


class ExistingColumn(NamedTuple):
    """A column that a table has."""

    name: str
    type: str
    generated: bool
    """Whether the database fills it when an insert leaves it out."""
    nullable: bool
    arrow: pa.DataType = None
    """For a `PackageStore`, the type in which it takes and gives the column's values."""


class MappedColumn(NamedTuple):
    """A field of the batches, and the column that stores it."""

    field: str
    name: str
    storage: ColumnStorage

    @property
    def definition(self) -> str:
        return f"{quote(self.name)} {self.storage.type}"

    def values(self, data: pa.ChunkedArray) -> pa.ChunkedArray:
        """Validates a batch's column, and converts it to what the driver sends."""
        with rejecting_values(self.field):
            convert = self.storage.convert
            if data.type != plain_type(data.type):
                data = pa.chunked_array([plain(chunk) for chunk in data.chunks])
            data.validate(full=True)  # Parquet can bring broken UTF-8, or the time of day 25:00.
            return pa.chunked_array([convert(data.combine_chunks())]) if convert else data


@contextmanager
def rejecting_values(field: str) -> Iterator[None]:
    """Turns a failure to convert this field's values into `value_rejected`."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError) as error:
        cause = re.sub(r"-?\b\d+\b", "…", str(error))  # Arrow quotes the numbers that it cannot convert.
        raise BadInput("value_rejected", f"column {field!r}: {cause}") from None
    except (ValueError, MemoryError) as error:
        cause = "its values do not fit in memory" if isinstance(error, MemoryError) else str(error)
        raise BadInput("value_rejected", f"column {field!r}: {cause}") from None


def no_values(array: pa.Array) -> pa.Array:
    """Converts a field that has no values, so that it fits a column of any type."""
    return pa.nulls(len(array))


def to_int32(array: pa.Array) -> pa.Array:
    """Narrows integers for the 32-bit INTEGER columns that Filedge made."""
    try:
        return array.cast(pa.int32())
    except pa.ArrowInvalid:
        raise ValueError("a value is too large for the table's 32-bit INTEGER. Change it to BIGINT") from None


def cannot_retype(field: str) -> Callable[[str], BadInput]:
    """Returns a function that makes, from a cause, the error for an empty column that must keep its type."""
    problem = f"column {field!r} cannot take its first values' type"
    remedy = "Drop the column, which is empty, and requeue the file"
    return lambda cause: BadInput("schema_mismatch", f"{problem}: {cause}. {remedy}")


def cannot_alter(name: str) -> Callable[[str], BadInput]:
    """Returns a function that makes, from a cause, the error for a column that cannot follow the config."""
    problem = f"column {name!r} cannot be altered to fit the config"
    remedy = "Remove what is in the way, or alter the column yourself"
    return lambda cause: BadInput("schema_mismatch", f"{problem}: {cause}. {remedy}")


def named(
    existing: list[ExistingColumn], fields: Iterable[str] | None, key: Callable[[str], str]
) -> list[ExistingColumn]:
    """Returns the columns that store these fields, or all of them. `key` makes names comparable."""
    by_key = {key(column.name): column for column in existing}
    return existing if fields is None else [by_key[k] for k in dict.fromkeys(map(key, fields)) if k in by_key]


def names(columns: Iterable[MappedColumn], alias: str = "") -> str:
    """The quoted names of the columns, as a list for SQL."""
    return ", ".join(f"{alias and alias + '.'}{quote(column.name)}" for column in columns)


def definitions(columns: Iterable[MappedColumn]) -> str:
    """The names and types of the columns, as a list for CREATE TABLE."""
    return ", ".join(column.definition for column in columns)
