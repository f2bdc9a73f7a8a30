"""Finds which shorter payloads a longer one starts with, from their hashes."""

import hashlib
import re
from collections.abc import Iterable, Mapping

from filedge_dagster.core.fingerprint import Start

_LINE_EDGE = re.compile(rb"^|(?<=\n)|(?=\r?\n)")


def find_starts(blocks: Iterable[bytes], sizes: Mapping[str, int | None]) -> dict[str, Start]:
    """Returns the payloads, given by hash and size, that `blocks` start with. Reads no more than it needs.

    Rows that Filedge loaded have no recorded size, so for those every line end is tried.
    """
    found, digest, position, last = {}, hashlib.sha256(), 0, b"\n"
    ends = sorted({size for size in sizes.values() if size is not None}, reverse=True)
    at_every_line = None in sizes.values()
    for block in blocks:
        cuts = {m.start() for m in _LINE_EDGE.finditer(block)} - {len(block)} if at_every_line else set()
        while ends and ends[-1] < position + len(block):
            cuts.add(ends.pop() - position)
        done, view = 0, memoryview(block)
        for cut in sorted(cuts):
            digest.update(view[done:cut])
            done = cut
            if (prefix := digest.hexdigest()) in sizes:
                around = (block[cut - 1 : cut] if cut else last) + block[cut : cut + 1]
                found[prefix] = Start.WHOLE_LINES if b"\n" in around or b"\r" in around else Start.CUT
        if not (ends or at_every_line):
            break
        digest.update(view[done:])
        position, last = position + len(block), block[-1:]
    return found
