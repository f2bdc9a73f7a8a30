"""Detects an optional key of records that was renamed, and so would load as null.

A sparse key beside an undeclared one is ordinary. So a rename needs three signs: the declared key is in no
record, the undeclared key is in every record, and their names are alike.
"""

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from filedge_dagster.readers.names import fold, shown, words
from filedge_dagster.readers.scan import RENAME_HINT, FileScan


class RenameCheck:
    """Follows the records of one file for as long as a rename is possible."""

    def __init__(self, scan: FileScan) -> None:
        self._scan = scan
        self._pairs: list[tuple[str, str]] | None = [] if scan.ignores_new_columns else None
        """Each declared key with an undeclared key that may be its new name. None before the first record."""

    def add(self, records: Iterator[dict[str, Any]]) -> None:
        """Drops the pairs that these records disprove, and reads no more records once none is left."""
        matcher, declared = self._scan.matcher, self._scan.matcher.types
        while self._pairs != [] and (record := next(records, None)) is not None:
            if self._pairs is None:
                # A flag such as `email_verified` is no new name for `email`.
                keys = (key for key in record if key not in declared and not matcher.is_shadowed(key))
                unknown = [(key, type(record[key]) is bool) for key in keys]
                self._pairs = [
                    (old, new)
                    for old in [source for source in declared if source not in record]
                    for new, is_flag in unknown
                    if ("boolean" in declared[old] or not is_flag) and are_alike(old, new)
                ]
            self._pairs = [(old, new) for old, new in self._pairs if old not in record and new in record]

    def finish(self) -> None:
        """Refuses the file if a pair has held for all its records."""
        for old, new in self._pairs or ():
            cause = f"no record has {shown(old)}, and every record has {self._scan.label(new)}"
            hint = f"{RENAME_HINT}. If not, add the new key to columns, or set on_new_column: ignore"
            raise self._scan.refuse("columns_changed", f"{cause}. {hint}")


@lru_cache(maxsize=4096)
def are_alike(one: str, other: str) -> bool:
    """Whether one name has all the words of the other, starts with it, or is spelt almost the same."""
    if "." in one + other:
        # Paths are compared by the steps in which they differ.
        steps = [one.split("."), other.split(".")]
        for end in (0, -1):
            while all(steps) and steps[0][end] == steps[1][end]:
                steps = [each[:-1] if end else each[1:] for each in steps]
        one, other = map(".".join, steps)
        if not one or not other:
            return "@" not in one + other
    short, long = sorted((fold(one), fold(other)), key=len)
    if len(long) > 100 or re.findall("[0-9]+", short) != re.findall("[0-9]+", long):
        return False
    fewer, more = sorted((set(words(one).split()), set(words(other).split())), key=len)
    if (fewer and fewer <= more) or (len(short) > 3 and long.startswith(short)):
        return True
    return difflib.SequenceMatcher(None, short, long).ratio() >= 0.85
