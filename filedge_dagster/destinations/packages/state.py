"""The head of a table, and the small record that commits with it."""

import json
import secrets
from dataclasses import asdict, dataclass, field, replace
from typing import Self

REMEMBERED_HEADS = 20


@dataclass(frozen=True)
class TableState:
    """A table's head, with its column records.

    In place of a lock, a commit succeeds only if the table still has the head that was read.
    """

    heads: tuple[int, ...] = ()
    """The latest heads, oldest first. Each is the commit's number, times 2**32, plus a random part."""
    records: dict[str, str] = field(default_factory=dict)
    """The column records."""

    @property
    def head(self) -> int:
        """The present head; 0 before the first commit."""
        return self.heads[-1] if self.heads else 0

    def following(self, records: dict[str, str]) -> Self:
        """Returns the state of a commit on top of this one."""
        head = (commit_number(self.head) + 1) << 32 | secrets.randbits(32)
        return replace(self, heads=(*self.heads[1 - REMEMBERED_HEADS :], head), records=records)

    def includes(self, head: int) -> bool | None:
        """Whether the commit with this head has landed. None if it still may, or is too long ago to tell."""
        rivals = [known for known in self.heads if commit_number(known) == commit_number(head)]
        return head in rivals if rivals else None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        return cls(tuple(values["heads"]), values["records"])


def commit_number(head: int) -> int:
    return head >> 32
