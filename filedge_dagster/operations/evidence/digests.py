"""Gives a row the same digest whether it is read from its file or from any destination."""

from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from filedge_dagster.destinations.contract import DestinationTable, RowKey
from filedge_dagster.destinations.names import likeness
from filedge_dagster.destinations.schema.arrays import plain, plain_type
from filedge_dagster.destinations.schema.row_filters import is_parsable, parsed
from filedge_dagster.destinations.schema.text import exact_text

Layout = tuple[tuple[str, pa.DataType], ...]
"""The columns that a digest covers, each with the type that it has in the file."""


def is_comparable(field: pa.Field) -> bool:
    """Whether every destination gives this type back exactly. Each spells the others in its own way."""
    kind = plain_type(field.type)
    return not pa.types.is_null(field.type) and (
        is_parsable(kind) or kind in (pa.string(), pa.binary(), pa.uuid())
    )


def layout_of(schema: pa.Schema, left_out: Collection[str]) -> Layout:
    return tuple((f.name, plain_type(f.type)) for f in schema if f.name not in left_out and is_comparable(f))


def stored_rows(
    table: DestinationTable, key: RowKey, names: Sequence[str]
) -> Generator[pa.Table, None, None]:
    """Yields these columns of a table's rows, under these names. A column that it lacks is NULL."""
    stored = {likeness(column.name) for column in table.columns() or ()}
    present = [name for name in names if likeness(name) in stored]
    for batch in table.scan(key, present):
        columns = dict(zip(present, batch.columns, strict=False))
        yield pa.table({name: columns.get(name, pa.nulls(len(batch))) for name in names})


@contextmanager
def scratch_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yields a database for digests, which spills to disk. No value of a row is ever stored in it."""
    with (
        TemporaryDirectory(prefix="filedge-digests-") as folder,
        duckdb.connect(f"{folder}/digests.duckdb", config={"memory_limit": "256MB"}) as database,
    ):
        yield database


def digests(database: duckdb.DuckDBPyConnection, batch: pa.Table, layout: Layout) -> pa.Array:
    """Returns a 64-bit digest of each row's values in `layout`."""
    if not (layout and len(batch)):
        return pa.repeat(pa.scalar(0, pa.uint64()), len(batch))
    columns = {
        f"c{n}": _canonical(batch[name].combine_chunks(), kind) for n, (name, kind) in enumerate(layout)
    }
    hashed = database.from_arrow(pa.table(columns)).project(f"hash({', '.join(columns)})")
    return hashed.to_arrow_table().column(0).combine_chunks()


def _canonical(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Returns values as the file's type. A widened column narrows again, and what does not fit is NULL."""
    values = plain(values)
    if kind == pa.uuid():
        return exact_text(values) if values.type == kind else values.cast(pa.string())
    if values.type != kind:
        try:
            values = (
                parsed(values, kind)
                if values.type == pa.string() and is_parsable(kind)
                else values.cast(kind)
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = parsed(values.cast(pa.string()), kind)
    if pa.types.is_decimal256(kind):
        return exact_text(values)
    return values.view(pa.int64()) if pa.types.is_timestamp(kind) else values
