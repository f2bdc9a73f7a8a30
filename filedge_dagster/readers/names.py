"""Matches a file's column names to the declared columns, and quotes names and values in messages."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence

from filedge_dagster.config.columns import NUMBER_TYPES as NUMBER_TYPES
from filedge_dagster.config.columns import Column

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def fold(name: str) -> str:
    """A name without its letter case, spaces, `_` and `-`."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.translate(_INVISIBLE))
    name = "".join(name.split()).casefold()
    return name.replace("_", "").replace("-", "") or name


def words(name: str) -> str:
    """A name as lower-case words with spaces between them: `zipCode` and `ZIP_CODE` give `zip code`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def shown(value: object) -> str:
    """Quotes a name for a message, shortened and with control characters escaped. Cells need `quote`."""
    text = str(value)
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def shape(text: str) -> str:
    """The start of a text with 9 for each digit, A or a for each letter, and ? for a sign outside ASCII."""
    return "".join(map(_shape_of, text[:81]))


def _shape_of(sign: str) -> str:
    if sign.isalnum():
        return "9" if sign.isnumeric() else "A" if sign.isupper() else "a"
    return sign if sign.isascii() else "?"


def quote(value: object, show_values: bool) -> str:
    """Quotes a cell's value for a message, or only its shape unless `show_values` is set."""
    return shown(value) if show_values else f"a value like {shown(shape(str(value)))}"


def listed(names: Iterable[str], show: Callable[[str], str] = shown) -> str:
    names = list(names)
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(show, names[:20])) + more


class ColumnMatcher:
    """Finds the declared columns among a file's names, by `source` and `aliases`.

    A column with `from` is not looked for.
    """

    def __init__(self, columns: Sequence[Column], may_lack: Collection[str] = ()) -> None:
        """`may_lack` has the sources that a header need not have, even if they are required."""
        outside = [column for column in columns if column.origin]
        self._shadowed = {fold(column.dest) for column in outside}
        self._shadowed |= {fold(c.source) for c in outside if c.origin in ("path", "header", "trailer")}
        columns = self.columns = tuple(column for column in columns if not column.origin)
        self.types: dict[str, set[str]] = {}
        self._names: dict[str, dict[str, str]] = {}
        for column in columns:
            self.types.setdefault(column.source, set()).add(column.base_type)
            names = self._names.setdefault(column.source, {})
            names |= {name: fold(name) for name in (column.source, *column.aliases)}
        self.required = {column.source for column in columns if column.required} - set(may_lack)
        self.numeric = {name for name, types in self.types.items() if types & NUMBER_TYPES}
        self.protected = {column.source for column in columns if column.protected}
        self._exact = {name for names in self._names.values() for name in names}
        self.folded = {folded for names in self._names.values() for folded in names.values()}

    def is_shadowed(self, name: str) -> bool:
        """Whether a file's undeclared column has the name of a column with `from`, which takes its place."""
        return bool(self._shadowed) and fold(name) in self._shadowed

    def match(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Returns the positions of each source in `names`. An exact name wins over a loose match."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if name in self._exact:
                exact.setdefault(name, []).append(place)
            elif name:
                loose.setdefault(fold(name), []).append(place)
        found: dict[str, list[int]] = {}
        for source, spellings in self._names.items():
            places = {at for name, key in spellings.items() for at in exact.get(name) or loose.get(key) or ()}
            if places:
                found[source] = sorted(places)
        return found
