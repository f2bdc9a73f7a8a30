"""Makes text from files safe to show to a person."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Returns `text` on one line, with control characters, bidi controls and lone surrogates as escapes."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
