"""Quotes names and text for SQL, and checks table names."""

import re
import string
import unicodedata
import zlib

from filedge_dagster.core.errors import ConfigError

PREFIX = "_filedge_"
MARKER_TABLE = "_filedge_markers"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_BIGQUERY_PREFIXES = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)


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


def is_name_character(character: str) -> bool:
    """Whether this is a letter, a mark, a digit, an underscore or a dash, in any script."""
    return unicodedata.category(character).startswith(("L", "M", "N", "Pc", "Pd"))


def bigquery_column(field: str) -> str:
    """Returns a name with `_` for each sign that BigQuery forbids, and `f` before a reserved prefix.

    A name that loses signs ends in a checksum of them all, so that `a.b`, `a/b` and `a_b` stay three names.
    """
    name = "".join(c if is_name_character(c) or c in " &%=+:'<>#|" else "_" for c in field)
    if name != field:
        name += f"_{zlib.crc32(field.lower().encode(errors='surrogatepass')) & 0xFFFF:04x}"
    return f"f{name}" if name.upper().startswith(_BIGQUERY_PREFIXES) else name


def likeness(name: str) -> bytes:
    """The same for a column's name and for what a destination makes of it: folded, mapped or shortened."""
    return bigquery_column(name).lower().rstrip("_").encode()[:50]
