"""Takes the credentials in `storage_options` out of a client's error text."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

_SECRET_KEY = re.compile(r"pass|secret|token|key|credential|authorization|connection_string", re.IGNORECASE)
_SECRET_PART = re.compile(r"(?:key|sig)=([^;&]+)", re.IGNORECASE)
"""The secret in a connection string or a SAS token."""


def redact_options(text: str, options: Mapping[str, object]) -> str:
    """Returns `text` with `***` for each secret value, whether or not it is percent-encoded."""
    spellings = {
        spelt for s in _secrets(options) for spelt in (s, unquote(s), quote(s, safe=""), repr(s)[1:-1])
    }
    for secret in sorted(spellings - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    return text


def _secrets(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secrets(inner, is_secret or bool(_SECRET_KEY.search(str(key))))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _secrets(inner, is_secret)
    elif is_secret and isinstance(value, str) and value != "anon":
        yield from (value, *_SECRET_PART.findall(value))
