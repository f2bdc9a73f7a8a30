"""Collects the payloads of one delivery, and works out its identity from them."""

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.members import Member, combined_fingerprint
from filedge_dagster.core.printable import printable
from filedge_dagster.envelopes.selection import MemberGlob

_NAMES_SHOWN = 5


class Inventory:
    """The payloads that have been found in a file or folder."""

    def __init__(self, name: str, glob: MemberGlob) -> None:
        self.name = name
        self.problem: BadInput | None = None
        """Why the delivery cannot be unwrapped."""
        self.unmatched: list[str] = []
        """The names that `members` left out."""
        self._glob = glob
        self._members: dict[str, Member] = {}
        self._first: Fingerprint | None = None

    def add(self, member: str | None, content_hash: str, fingerprint: Fingerprint) -> None:
        """Records a payload. Raises `BadInput` if another has its name."""
        self._first = self._first or fingerprint
        if member is None:
            return
        found = Member(member, content_hash, fingerprint.payload_hash, fingerprint.size)
        if self._members.setdefault(member, found).payload_hash != found.payload_hash:
            cause = f"it has two different members named {printable(member)}. Ask for an archive with one"
            raise BadInput("repeated_member", f"{self.name}: {cause}")

    def identify(self) -> tuple[Fingerprint | None, list[Member] | None]:
        """Returns the fingerprint and the members, or neither if there is a `problem`."""
        if not (self._first or self.problem):
            self.problem = no_members(self.name, self._glob, self.unmatched)
        if self.problem:
            return None, None
        members = list(self._members.values())
        is_single = len({member.payload_hash for member in members}) <= 1
        return self._first if is_single else combined_fingerprint(members), members or None


def no_members(name: str, glob: MemberGlob, unmatched: list[str]) -> BadInput:
    """Returns the error for an archive or folder that has nothing to load."""
    if not unmatched:
        return BadInput("no_members", f"{name}: it holds no data file. Ask for it again")
    names = ", ".join(printable(name[-100:]) for name in unmatched[:_NAMES_SHOWN])
    more = f" and {len(unmatched) - _NAMES_SHOWN:,} more" if len(unmatched) > _NAMES_SHOWN else ""
    cause = f"no member matches {glob.pattern!r}. It holds {names}{more}"
    return BadInput("no_members", f"{name}: {cause}. Change members, or ask for the right file")
