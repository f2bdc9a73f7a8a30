"""Finds the values that dotted sources, such as `card.last4`, name inside a record."""

from functools import lru_cache
from typing import Any, NamedTuple

from filedge_dagster.readers.names import ColumnMatcher, fold

Record = dict[str, Any]
_folded = lru_cache(maxsize=4096)(fold)


class Misfit(NamedTuple):
    """Stands in a record for a value that its column cannot hold. It makes the row a bad row."""

    cause: str
    """The rest of a sentence that starts with the column."""
    value: Any


class SourcePaths:
    """The declared names that may be paths."""

    def __init__(self, matcher: ColumnMatcher) -> None:
        self._declared = matcher.folded
        self._below: dict[str, list[str]] = {}
        """For the start of each path, folded, the ways in which declared names go on from there."""
        for name in {name for column in matcher.columns for name in (column.source, *column.aliases)}:
            steps = name.split(".")
            for at in range(1, len(steps)):
                self._below.setdefault(fold(".".join(steps[:at])), []).append(".".join(steps[at:]))

    def passes_through(self, name: str) -> bool:
        """Whether some declared path goes on below this name."""
        return _folded(name) in self._below

    def flattened(self, record: Record) -> Record:
        """Returns the record with the members of each object on a declared path as keys of its own."""
        if not self._below:
            return record
        flat: Record = {}
        for key, value in record.items():
            self._add(key, value, flat)
        # A key that the record has is taken before a path of the same spelling.
        flat.update((key, value) for key, value in record.items() if "." in key and key in flat)
        return flat

    def _add(self, name: str, value: Any, flat: Record) -> None:
        below = self._below.get(_folded(name))
        is_declared = below is not None and _folded(name) in self._declared
        if below is None or is_declared:
            flat[name] = value
        if below is None:
            return
        if isinstance(value, list) and all(rest.partition(".")[0].isdecimal() for rest in below):
            value = dict(enumerate(value))
        if isinstance(value, dict) and value:
            for key, inner in value.items():
                self._add(f"{name}.{key}", inner, flat)
        elif value in (None, "", [], {}):
            flat.update((f"{name}.{rest}", None) for rest in below if f"{name}.{rest}" not in flat)
        elif not is_declared:
            kind = "an array" if isinstance(value, list) else "a single value"
            misfit = Misfit(f"is a path through {kind}, not an object. Declare {name!r} as json", None)
            flat.update((f"{name}.{rest}", misfit) for rest in below)
