"""What a dated feed's table should hold. It imports nothing from the product.

The table depends only on which files have been admitted and what is retracted, and never on the order in
which that came about. So the model is a function of those two.
"""

from typing import NamedTuple

HEADER = "id,name\n"
BAD_ROW = "oops,x\n"


class FeedFile(NamedTuple):
    texts: tuple
    """The text of each member. A file that is no archive has one."""
    day: int
    version: int
    turn: int
    """Rises with each file that lands."""
    companion: str | None = None
    """`true` or `false` for a checksum file, or `awaited` while its ready file has not come."""

    @property
    def is_admitted(self):
        return self.companion not in ("false", "awaited") and not any(BAD_ROW in text for text in self.texts)


def rows(text):
    return [(int(line.split(",")[0]), line.split(",")[1]) for line in text.splitlines()[1:]]


class Model(NamedTuple):
    mode: str
    """`append`, `by_day` (the day is a column), `replace_by` or `upsert`."""
    retracted: frozenset = frozenset()

    def delivery(self, file):
        return frozenset(file.texts), file.day if self.mode in ("by_day", "replace_by") else None

    def contents(self, file):
        """What retracting a file keeps out: itself and, where files add to the table, each member."""
        whole = texts, day = self.delivery(file)
        return {whole} | {(frozenset([text]), day) for text in texts if self.mode != "replace_by"}

    def retract(self, file):
        return self._replace(retracted=self.retracted | self.contents(file))

    def reload(self, file):
        is_retracted = self.delivery(file) in self.retracted
        return self._replace(retracted=self.retracted - self.contents(file)) if is_retracted else self

    def table(self, files):
        """The id, name and day of each row."""
        admitted = [file for file in files if file.is_admitted]
        if self.mode == "upsert":
            by_age = sorted(admitted, key=lambda file: file.day)
            latest = {id_: name for file in by_age for text in file.texts for id_, name in rows(text)}
            return sorted((id_, name, None) for id_, name in latest.items())
        if self.mode == "replace_by":
            standing = [file for file in admitted if self.delivery(file) not in self.retracted]
            winners = {f.day: f for f in sorted(standing, key=lambda file: (file.version, file.turn))}
            loaded = {(text, day) for day, file in winners.items() for text in file.texts}
        else:
            loaded = {(text, self.delivery(file)[1]) for file in admitted for text in file.texts}
            loaded = {(text, day) for text, day in loaded if (frozenset([text]), day) not in self.retracted}
        return sorted((*row, day) for text, day in loaded for row in rows(text))
