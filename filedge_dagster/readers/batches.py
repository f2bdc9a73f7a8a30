"""Builds and joins tables whose schemas depend on their values.

A timestamp column is undecided until it has a value, and a change file's batch has a column of flags for each
column in which it keeps stored values.
"""

from collections.abc import Sequence

import pyarrow as pa

from filedge_dagster.core.batch_columns import UNDECIDED, has_metadata


def table_of(arrays: Sequence[pa.Array], schema: pa.Schema) -> pa.Table:
    """A table in which each undecided field of `schema` has the type of its values, if there are any."""
    fields, columns = list(schema), list(arrays)
    for at, (field, array) in enumerate(zip(schema, arrays, strict=True)):
        if has_metadata(field, UNDECIDED) and array.null_count < len(array):
            fields[at] = pa.field(field.name, array.type, field.nullable)
        elif has_metadata(field, UNDECIDED):
            columns[at] = pa.nulls(len(array), field.type)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenates the tables of one file under a schema that fits them all."""
    if all(table.schema.equals(tables[0].schema, check_metadata=True) for table in tables[1:]):
        return pa.concat_tables(tables)
    fields: dict[str, pa.Field] = {}
    for table in tables:
        for field in table.schema:
            if field.name not in fields or has_metadata(fields[field.name], UNDECIDED):
                fields[field.name] = field
    schema = pa.schema(fields.values())
    return pa.concat_tables(
        pa.Table.from_arrays([_column(table, field) for field in schema], schema=schema) for table in tables
    )


def _column(table: pa.Table, field: pa.Field) -> pa.Array:
    if field.name not in table.schema.names:
        return pa.repeat(False, len(table))
    is_undecided = has_metadata(table.field(field.name), UNDECIDED)
    return pa.nulls(len(table), field.type) if is_undecided else table[field.name]
