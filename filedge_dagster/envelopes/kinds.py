"""Recognises a wrapping by a file's first bytes."""

import re

from filedge_dagster.core.compression import compression_of

HEAD_BYTES = 512
UNSUPPORTED = ("7z", "rar", "lz4", "compress", "a PGP cleartext signature")

# The first packet of a binary PGP message. Each has a version that is a control character, so is no text.
_PGP_PACKETS = (
    rb"(?:\x84.|\x85..|\x86....|\xc1[\0-\xbf]|\xc1[\xc0-\xdf].|\xc1\xff....)"  # A key for a recipient.
    rb"(?:\x03.{8}[\x01\x02\x10\x12\x14\x19\x1a\x23]|\x06[\0\x15\x21])",
    rb"[\x8c\xc3][\x04-\x7f][\x04-\x06][\x01-\x26][\0-\x0d]",  # A key for a passphrase.
    rb"[\xa8\xca]\x03PGP",  # A marker.
    rb"[\x90\xc4](?:\x0d\x03|[\x36-\x46]\x06)[\0\x01]",  # A signature, without encryption.
    rb"\xa3[\x01-\x03]",  # The same, compressed.
)
_SIGNATURES = {
    "tar": rb".{257}ustar(?:\0|  \0)",
    "zip": rb"(?:PK\x07\x08|PK00)?PK(?:\x03\x04|\x05\x06)",
    "pgp": b"|".join([rb"(?:\xef\xbb\xbf)?\s*-----BEGIN PGP MESSAGE-----", *_PGP_PACKETS]),
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "lz4": rb"\x04\x22\x4d\x18",
    "compress": rb"\x1f\x9d[\x89-\x90]",
    "a PGP cleartext signature": rb"-----BEGIN PGP SIGNED MESSAGE-----",
}
_KINDS = list(_SIGNATURES)
_SIGNATURE = re.compile(b"|".join(b"(%b)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)


def kind_of(head: bytes) -> str | None:
    """Returns the name of the wrapping that starts with these `HEAD_BYTES`, or None. A workbook is a zip."""
    match = _SIGNATURE.match(head)
    return _KINDS[match.lastindex - 1] if match and match.lastindex else compression_of(head)
