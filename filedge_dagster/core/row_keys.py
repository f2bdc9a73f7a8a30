"""The key by which a delivery's rows are found in a table."""

from typing import NamedTuple

ANY_HASH = ""
"""In place of a content hash, it lets a scan find the rows of every delivery."""


class RowKey(NamedTuple):
    """The rows that carry this hash and these values. Two deliveries may differ only in their values."""

    content_hash: str
    values: tuple[tuple[str, str | None], ...] = ()
    """Column names, each with canonical text that is cast to the column's present type, or None for NULL.

    A column that the table lacks counts as NULL. Text that the type cannot hold matches no row.
    """
