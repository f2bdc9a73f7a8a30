"""Finds the record that a control file has for a data file."""

import re
from collections import defaultdict

from filedge_dagster.core.claims import is_about_rows
from filedge_dagster.core.decoding import peek

Record = dict[str, str]
"""The text of each group that claims something."""
_WORD = re.compile(r"""[^\s"',;|=:/\\<>]+""")


class ControlFile:
    """The matches of `control_record` in one control file."""

    def __init__(self, content: bytes, expression: str, encoding: str | None) -> None:
        text = peek(content, encoding).replace("\r\n", "\n")
        self.records: list[Record] = []
        self._by_word: dict[str, list[tuple[str, Record]]] = defaultdict(list)
        end = 0
        for found in re.finditer(expression, text, re.MULTILINE):
            groups = found.groupdict().items()
            if record := {name: value for name, value in groups if value and is_about_rows(name)}:
                start = max(end, text.rfind("\n", end, found.start()) + 1)
                end = found.end()
                lines = text[start:end] + text[end : end + 1000].partition("\n")[0]
                self.records.append(record)
                for word in set(_WORD.findall(lines)):
                    self._by_word[word].append((lines, record))

    def naming(self, name: str) -> list[Record]:
        """Returns the records on whose lines a file's name stands."""
        last_word = "".join(_WORD.findall(name)[-1:])
        return [record for lines, record in self._by_word.get(last_word, ()) if name in lines]
