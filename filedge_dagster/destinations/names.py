"""Quotes names and text for SQL, and checks table names."""

import re
import string

from filedge_dagster.core.errors import ConfigError

PREFIX = "_filedge_"
MARKER_TABLE = "_filedge_markers"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def quote(*names: str) -> str:
    """Quotes a name, or the parts of a qualified name."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def fold(name: str) -> str:
    """Lower case as most databases see it: A to Z only."""
    return name.translate(_ASCII_LOWER)


def split_name(name: str) -> tuple[str | None, str]:
    """Splits a name into its schema, if any, and its table, at a first dot that has text on both sides."""
    schema, _, table = name.partition(".")
    return (schema, table) if schema and table else (None, name)


def check_table_name(name: str) -> None:
    if not name or "\0" in name:
        raise ConfigError("invalid_config", f"dest_table: {name!r} is empty or holds a NUL character")
    if any(fold(part).startswith(PREFIX) for part in (name, split_name(name)[1])):
        raise ConfigError("invalid_config", f"dest_table: names that start with {PREFIX} are reserved")


def check_folder_name(name: str) -> None:
    """Checks the name of a table that has a folder of that name, and a URL."""
    if not re.fullmatch(r"[^\W_][\w .=+-]*(?<![ .])", name) or ".." in name:
        rule = "start with a letter or a digit, and hold only those, spaces and _ - . = +"
        raise ConfigError(
            "invalid_config", f"dest_table: {name!r} names a folder in the lake, so it must {rule}"
        )


def likeness(name: str) -> bytes:
    """The same for a column's name and for what a destination makes of it: folded, suffixed or shortened."""
    return name.lower().rstrip("_").encode()[:50]
