"""Compares the schema of a delivery with the columns of a table."""

from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.arrays import INSTANT
from filedge_dagster.destinations.columns import Column, Existing, Storage
from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.database import Database
from filedge_dagster.destinations.names import PREFIX

_OURS = [pa.field(HASH_COLUMN, pa.string(), nullable=False), pa.field(TIME_COLUMN, INSTANT, nullable=False)]


class Layout(NamedTuple):
    """Where each field goes."""

    fields: list[Column]
    hash: Column
    time: Column
    missing: list[Column]
    """The columns that the table does not have yet."""


def fit(db: Database, schema: pa.Schema, existing: list[Existing] | None) -> Layout:
    """Lay out `schema` in a table, or in a new one if `existing` is None. Changes nothing."""
    _refuse(db, _name_clashes(db, schema))
    unused = {db.column_key(column.name): column for column in existing or []}
    by_filedge = "_id" in unused and unused["_id"].generated
    columns, missing, differences = [], [], []
    for field in [*schema, *_OURS]:
        name = db.column_name(field.name)
        try:
            storage = db.storage(field)
        except ValueError as error:
            differences.append(f"column {field.name!r}: {error}")
            continue
        found = unused.pop(db.column_key(name), None)
        if found is None:
            missing.append(Column(field.name, name, storage))
            if existing is not None and not field.nullable:
                differences.append(f"column {field.name!r} is required, and the table does not have it")
        elif field.type == pa.null():
            storage = Storage(found.type, _nulls)
        elif not db.same_type(storage.type, found.type):
            older = db.filedge_storage(field) if by_filedge else None
            if older and older.type == found.type:
                storage = older
            else:
                differences.append(f"column {field.name!r} is {found.type} in the table, not {storage.type}")
        columns.append(Column(field.name, found.name if found else name, storage))
    if by_filedge:
        unused.pop("_id", None)
    differences += [f"column {gone.name!r} of the table is not in the data" for gone in unused.values()]
    _refuse(db, differences)
    return Layout(columns[:-2], columns[-2], columns[-1], missing)


def _nulls(array: pa.Array) -> pa.Array:
    return pa.nulls(len(array))


def _name_clashes(db: Database, schema: pa.Schema) -> list[str]:
    clashes = []
    seen: dict[str, str] = {}
    for name in schema.names:
        key = db.column_key(db.column_name(name))
        if key in (HASH_COLUMN, TIME_COLUMN) or key.startswith(PREFIX):
            clashes.append(f"the column name {name!r} is reserved")
        elif "\0" in name:
            clashes.append(f"the column name {name!r} holds a NUL character")
        elif key in seen:
            clashes.append(f"{seen[key]!r} and {name!r} are the same column name to this database")
        seen[key] = name
    return clashes


def _refuse(db: Database, differences: list[str]) -> None:
    if differences:
        raise BadInput("schema_mismatch", f"table {db.qualified_name}: {'; '.join(differences)}")
