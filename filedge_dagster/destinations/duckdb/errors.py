"""Turns DuckDB's errors into messages that quote no value."""

import re
from collections.abc import Sequence

import duckdb

from filedge_dagster.destinations.schema.columns import MappedColumn

_REJECTED = (duckdb.DataError, duckdb.IntegrityError, duckdb.InvalidInputException)


def cause(error: duckdb.Error) -> str:
    """The message without the statement and the stack that DuckDB adds."""
    return " ".join(re.split(r"\n+(?:LINE \d+:|Stack Trace:|Possible solutions:)", str(error))[0].split())


def is_out_of_memory(error: duckdb.Error) -> bool:
    signs = "Failed to commit: (failed to pin|could not allocate|failed to allocate)"
    return isinstance(error, duckdb.OutOfMemoryException) or bool(re.search(signs, str(error)))


def rejection(error: duckdb.Error, columns: Sequence[MappedColumn]) -> str | None:
    """Why DuckDB refused a row; None if the error is not about a row."""
    message = cause(error)
    at_commit = isinstance(error, duckdb.TransactionException) and "constraint violat" in message
    if not isinstance(error, _REJECTED) and not at_commit:
        return None
    if found := re.match(r"Constraint Error: ((?:NOT NULL|CHECK) constraint failed.*)", message):
        return found[1]
    if found := re.search(r" when casting from source column \"?_filedge_(\d+)\"?$", message):
        column = columns[int(found[1])]
        return f"column {column.field!r}: a value is no valid {column.storage.type}"
    if "Arrow map" in message:
        maps = [column.field for column in columns if "MAP(" in column.storage.type]
        return f"column {' or '.join(map(repr, maps))}: a map has a null or duplicate key"
    if at_commit or isinstance(error, duckdb.IntegrityError):
        return f"a row breaks a {'foreign' if 'foreign key' in message else 'unique'} key"
    return f"a value was refused ({message.partition(':')[0]})"
