"""Collects the payloads of one delivery, and works out its identity from them."""

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.core.members import Member, combined_fingerprint
from filedge_dagster.core.printable import printable
from filedge_dagster.envelopes.selection import (
    MemberGlob,
    is_checksum_file,
    is_passed_over,
    looks_like_archive,
)

_NAMES_SHOWN = 5


class Inventory:
    """The payloads that have been found in a file or folder."""

    def __init__(self, name: str, glob: MemberGlob) -> None:
        self.name = name
        self.problem: BadInput | None = None
        """Why the delivery cannot be unwrapped."""
        self.checksum_files: list[str] = []
        """The members that are checksum files, and so no data."""
        self._glob = glob
        self._unmatched: list[str] = []
        self._members: dict[str, Member] = {}
        self._first: Fingerprint | None = None

    def may_hold_data(self, member: str, size: int) -> bool:
        """Whether a member is worth opening. If not, its name is noted."""
        if is_passed_over(member, size):
            return False
        if is_checksum_file(member):
            self.checksum_files.append(member)
            return False
        return looks_like_archive(member) or self.is_data(member)

    def is_data(self, member: str) -> bool:
        """Whether `members` chooses this name. If not, it is noted."""
        if not (matches := self._glob.matches(member)):
            self._unmatched.append(member)
        return matches

    def add(self, member: str | None, content_hash: str, fingerprint: Fingerprint) -> None:
        """Records a payload. Raises `BadInput` if another has its name."""
        self._first = self._first or fingerprint
        if member is None:
            return
        found = Member(member, content_hash, *fingerprint)
        if self._members.setdefault(member, found).payload_hash != found.payload_hash:
            cause = f"it has two different members named {printable(member)}. Ask for an archive with one"
            raise BadInput("repeated_member", f"{self.name}: {cause}")

    def identify(self) -> tuple[Fingerprint | None, list[Member] | None]:
        """Returns the fingerprint and the members, or neither if there is a `problem`."""
        if not (self._first or self.problem):
            self.problem = self.no_members()
        if self.problem:
            return None, None
        members = list(self._members.values())
        is_single = len({member.payload_hash for member in members}) <= 1
        return self._first if is_single else combined_fingerprint(members), members or None

    def no_members(self) -> BadInput:
        """Returns the error for an archive or folder that has nothing to load."""
        if not self._unmatched:
            return BadInput("no_members", f"{self.name}: it holds no data file. Ask for it again")
        names = ", ".join(printable(name[-100:]) for name in self._unmatched[:_NAMES_SHOWN])
        more = f" and {hidden:,} more" if (hidden := len(self._unmatched) - _NAMES_SHOWN) > 0 else ""
        cause = f"no member matches {self._glob.pattern!r}. It holds {names}{more}"
        return BadInput("no_members", f"{self.name}: {cause}. Change members, or ask for the right file")
