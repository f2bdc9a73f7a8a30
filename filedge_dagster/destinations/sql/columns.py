"""How a field is kept in a column."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.sql.arrays import plain, plain_type
from filedge_dagster.destinations.sql.names import quote


class ColumnStorage(NamedTuple):
    """A column type, spelled as the database reports it."""

    type: str
    convert: Callable[[pa.Array], pa.Array] | None = None
    """Turns plain values into what the backend sends. Raises `ValueError` rather than change one."""
    sorts: bool = True
    """Whether the database can compare two stored values as the originals compare."""


class ExistingColumn(NamedTuple):
    """A column that a table has."""

    name: str
    type: str
    generated: bool
    """Whether the database fills it when an insert leaves it out."""
    nullable: bool


class MappedColumn(NamedTuple):
    """Where a field of the batches goes."""

    field: str
    name: str
    storage: ColumnStorage

    @property
    def definition(self) -> str:
        return f"{quote(self.name)} {self.storage.type}"

    def values(self, data: pa.ChunkedArray) -> pa.ChunkedArray:
        with rejecting_values(self.field):
            convert = self.storage.convert
            if data.type != plain_type(data.type):
                data = pa.chunked_array([plain(chunk) for chunk in data.chunks])
            data.validate(full=True)  # Parquet can bring broken UTF-8, or the time of day 25:00.
            return pa.chunked_array([convert(data.combine_chunks())]) if convert else data


@contextmanager
def rejecting_values(field: str) -> Iterator[None]:
    """Report a value that cannot be converted as the fault of this field."""
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError) as error:
        cause = re.sub(r"-?\b\d+\b", "…", str(error))  # Arrow quotes the numbers that it cannot convert.
        raise BadInput("value_rejected", f"column {field!r}: {cause}") from None
    except ValueError as error:
        raise BadInput("value_rejected", f"column {field!r}: {error}") from None
    except MemoryError:
        raise BadInput("value_rejected", f"column {field!r}: its values do not fit in memory") from None


def to_int32(array: pa.Array) -> pa.Array:
    """For the INTEGER columns that Filedge made."""
    try:
        return array.cast(pa.int32())
    except pa.ArrowInvalid:
        raise ValueError("a value is too large for the table's 32-bit INTEGER. Change it to BIGINT") from None


def cannot_retype(field: str, cause: str) -> BadInput:
    remedy = "Drop the column, which holds no value, and requeue the file"
    return BadInput(
        "schema_mismatch", f"column {field!r} cannot take its first values' type: {cause}. {remedy}"
    )
