"""The data files inside a landed archive or folder."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from filedge_dagster.core.fingerprint import Fingerprint


class Member(NamedTuple):
    """One data file of a delivery, with every wrapping taken off."""

    name: str
    """Its name in the archive, with `/` after the name of each archive around it. It is never a path."""
    content_hash: str
    """The SHA-256 of its own bytes."""
    payload_hash: str
    """This and the following fields are its fingerprint."""
    size: int
    head: str = ""
    ends_mid_line: bool = False
    checkpoints: str = ""

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.payload_hash, self.size, self.head, self.ends_mid_line, self.checkpoints)


def combined_fingerprint(members: Iterable[Member]) -> Fingerprint:
    """Returns the fingerprint of several members' content, whatever their names, order and repeats."""
    sizes = {member.payload_hash: member.size for member in members}
    digest = hashlib.sha256(" ".join(["members", *sorted(sizes)]).encode())
    return Fingerprint(digest.hexdigest(), sum(sizes.values()), head="", ends_mid_line=False)


def distinct(members: Iterable[Member] | None) -> list[Member]:
    """Returns the members without those whose payload an earlier one has."""
    first: dict[str, Member] = {}
    for member in members or ():
        first.setdefault(member.payload_hash, member)
    return list(first.values())
