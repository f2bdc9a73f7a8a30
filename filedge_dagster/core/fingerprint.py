"""Describes a payload briefly, so that it can be compared with files that arrive after it has gone."""

import hashlib
import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple, Self
from zlib import crc32

HEAD_BYTES = 64 << 10
HEAD_LINES = 64
_DIGITS = 4
"""Hex digits for each line of a head. They tell lines apart, and are too few to recover one from."""
_WINDOWS_TEXT = re.compile(rb"\xef\xbb\xbf|[^\0\r\n]*+\r\n")


class Start(Enum):
    """How a shorter payload is the start of a longer one."""

    WHOLE_LINES = auto()
    CUT = auto()
    """It stops inside one of the longer payload's lines."""
    UNPROVEN = auto()
    """The lines that can be compared are equal, but the longer payload is gone."""


class Fingerprint(NamedTuple):
    """A payload is what a file holds, apart from wrappings, a UTF-8 byte order mark and CRLF line ends."""

    payload_hash: str
    size: int
    head: str
    """A short checksum of each of the first lines."""
    ends_mid_line: bool
    checkpoints: str = ""
    """Short checksums of ever longer starts, past the head. The last covers at least 80% of the payload."""

    @classmethod
    def of(cls, first: bytes, rest: Iterable[bytes] = ()) -> Self:
        """Reads a payload in blocks. `first` has at least `HEAD_BYTES`, unless it is the only block."""
        lines = first[:HEAD_BYTES].splitlines()[:HEAD_LINES]
        head = struct.pack(f">{len(lines)}I", *map(crc32, lines))[::2].hex()
        digest, size, last, checkpoints = hashlib.sha256(), 0, b"", ""
        due = (sum(map(len, lines)) + len(lines) + 1) * 5 // 4
        for block in chain([first], rest):
            view, last = memoryview(block), block[-1:] or last
            while due <= size + len(view):
                digest.update(view[: due - size])
                view, size, due = view[due - size :], due, due * 5 // 4 + 1
                checkpoints += digest.hexdigest()[:_DIGITS]
            digest.update(view)
            size += len(view)
        return cls(digest.hexdigest(), size, head, last not in b"\r\n", checkpoints)

    @property
    def is_covered(self) -> bool:
        """Whether the head has every line of the payload."""
        return len(self.head) < HEAD_LINES * _DIGITS and self.size <= HEAD_BYTES

    @property
    def stem(self) -> str:
        """The part of the head that every longer payload with this start shares.

        A last line that may be cut is left out, unless little more than a header would remain.
        """
        is_cut = self.ends_mid_line and self.size <= HEAD_BYTES and len(self.head) > 2 * _DIGITS
        return self.head[:-_DIGITS] if is_cut else self.head

    def index_keys(self) -> list[int]:
        """Checksums of the first 1, 2, 4, … lines. If A is a start of B, A's `index_key` is among B's."""
        return _keys(self.head)

    @property
    def index_key(self) -> int | None:
        return next(reversed(_keys(self.stem)), None)

    def start_of(self, longer: "Fingerprint") -> Start | None:
        """Whether this payload is a start of a longer one, as far as the two fingerprints can show."""
        if self.size >= longer.size:
            return None
        if self.is_covered and longer.head.startswith(self.head):
            return Start.WHOLE_LINES
        if not (longer.head.startswith(self.stem) and longer.checkpoints.startswith(self.checkpoints)):
            return None
        # Its last line is unfinished, where the longer payload has a line end, and more than that is missing.
        has_line_end = not longer.ends_mid_line or len(longer.head) > len(self.head)
        is_cut = self.ends_mid_line and has_line_end and longer.size - self.size > 1
        return Start.CUT if is_cut else Start.UNPROVEN


def _keys(head: str) -> list[int]:
    encoded = head.encode()
    return [crc32(encoded[: _DIGITS << power]) for power in range((len(head) // _DIGITS).bit_length())]


def hash_payload(blocks: Iterable[bytes]) -> tuple[str, int, Fingerprint]:
    """Returns the SHA-256 and the size of an unwrapped file, and its fingerprint, from one pass."""
    rest = iter(blocks)
    first = _first_block(rest)
    if not _is_windows_text(first):
        fingerprint = Fingerprint.of(first, rest)
        return fingerprint.payload_hash, fingerprint.size, fingerprint
    digest, size = hashlib.sha256(), 0

    def hashed() -> Iterator[bytes]:
        nonlocal size
        for block in chain([first], rest):
            digest.update(block)
            size += len(block)
            yield block

    fingerprint = Fingerprint.of(*plain_text(hashed()))
    return digest.hexdigest(), size, fingerprint


def plain_text(blocks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Drops the byte order mark and carriage returns of Windows text.

    Returns the first block and the rest.
    """
    rest = iter(blocks)
    if not _is_windows_text(first := _first_block(rest).removeprefix(BOM_UTF8)):
        return first, rest
    return first.replace(b"\r", b""), (block.replace(b"\r", b"") for block in rest)


def _first_block(blocks: Iterator[bytes]) -> bytes:
    first = b""
    while len(first) < 2 * HEAD_BYTES and (block := next(blocks, None)) is not None:
        first += block
    return first


def _is_windows_text(first: bytes) -> bool:
    """Whether a file starts with a UTF-8 byte order mark, or with a line of text that ends in CRLF."""
    return bool(_WINDOWS_TEXT.match(first, 0, HEAD_BYTES))
