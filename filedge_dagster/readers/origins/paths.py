"""Finds the text of a column in a file's path."""

import re
from urllib.parse import unquote

from filedge_dagster.config.columns import Column
from filedge_dagster.readers.names import fold, shown

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def text_in_path(column: Column, pattern: re.Pattern[str], path: str) -> str | None:
    """Returns the column's group of `path_regex`, or else the value of its `key=value` folder.

    Raises `ValueError` if the path has neither for a required column, or has two values.
    """
    if column.source in pattern.groupindex:
        found = pattern.search(path)
        text, lack = found and found[column.source], f"path_regex finds no {shown(column.source)} in its path"
    else:
        text, lack = _folder_value(column, path), f"its path has no folder {column.source}=… with a value"
    if column.required and not text:
        raise ValueError(lack)
    return text or None


def _folder_value(column: Column, path: str) -> str | None:
    names = {fold(name) for name in (column.source, *column.aliases)}
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    try:
        values = {unquote(value, errors="strict") for key, value in pairs if fold(unquote(key)) in names}
    except UnicodeError:
        raise ValueError(f"the folder {column.source}=… is not percent-encoded UTF-8") from None
    if len(values) > 1:
        raise ValueError(f"its path has two folders {column.source}=… with different values")
    return next(iter(values - {_HIVE_NULL}), None)
