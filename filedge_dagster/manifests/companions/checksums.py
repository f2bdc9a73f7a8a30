"""Parses checksum files, as `sha256sum`, `md5`, `openssl`, `certutil` and `Get-FileHash` write them."""

import re
from collections import defaultdict
from typing import NamedTuple

from filedge_dagster.core.decoding import peek

_ALGORITHMS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_DIGEST = "|".join(f"[0-9a-fA-F]{{{length}}}" for length in _ALGORITHMS)
_GNU = re.compile(rf"(?P<escaped>\\)?(?P<digest>{_DIGEST})[ \t]+\*?(?P<name>.+)")
_BSD = re.compile(rf"(?P<escaped>\\)?[\w-]* ?\((?P<name>.+)\) ?= ?(?P<digest>{_DIGEST})")
_ANYWHERE = re.compile(rf"""(?<![^\s"',;|=:])(?:{_DIGEST})(?![^\s"',;|])""")
_IN_PAIRS = re.compile(r"[0-9a-fA-F]{2}( [0-9a-fA-F]{2}){15,63}")
_PUNCTUATION = " \t\"',;|=:"


class Checksum(NamedTuple):
    """One line of a checksum file. `name` is empty for a bare digest."""

    algorithm: str
    digest: str
    name: str


class ChecksumFile:
    """The lines of one checksum file. The algorithm of each follows from its digest's length."""

    def __init__(self, content: bytes) -> None:
        self.entries = [entry for line in peek(content).splitlines() if (entry := _parse(line.strip()))]
        self._by_filename = defaultdict(list)
        for entry in self.entries:
            self._by_filename[entry.name.rpartition("/")[2]].append(entry)

    def naming(self, path: str) -> list[Checksum]:
        """Returns the last line of each algorithm for a file, whatever folders precede its name."""
        namesakes = self._by_filename.get(path.rpartition("/")[2], [])
        exact = [entry for entry in namesakes if entry.name == path]
        found = exact or [entry for entry in namesakes if entry.name.endswith(f"/{path}")]
        return list({entry.algorithm: entry for entry in found}.values())


def _parse(line: str) -> Checksum | None:
    if _IN_PAIRS.fullmatch(line):
        line = line.replace(" ", "")
    if found := _GNU.fullmatch(line) or _BSD.fullmatch(line):
        digest, name = found["digest"], found["name"]
        if found["escaped"]:
            name = re.sub(r"\\(.)", lambda sign: {"n": "\n", "r": "\r"}.get(sign[1], sign[1]), name)
            return Checksum(_ALGORITHMS[len(digest)], digest.lower(), name.removeprefix("./"))
    elif not line.startswith("#") and (found := _ANYWHERE.search(line)):
        digest = found[0]
        name = line[found.end() :].strip(_PUNCTUATION) or line[: found.start()].strip(_PUNCTUATION)
    else:
        return None
    return Checksum(_ALGORITHMS[len(digest)], digest.lower(), name.replace("\\", "/").removeprefix("./"))
