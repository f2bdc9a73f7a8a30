"""Decodes manifests and project files: a byte order mark wins, and nothing is guessed."""

import codecs

import webencodings

from filedge_dagster.core.errors import BadInput

INVALID_ENCODING = "invalid_encoding"
_REMEDY = "Save it as UTF-8"


def decode(content: bytes, path: str, code: str, encoding: str | None = None, remedy: str = _REMEDY) -> str:
    """Returns the text of a file. Raises `BadInput` with `code`, the line and the remedy."""
    try:
        text = webencodings.decode(content, _lookup(encoding), "strict")[0]
    except UnicodeDecodeError as error:
        line = peek(content[: len(content) - len(error.object) + error.start], encoding).count("\n") + 1
        name = error.encoding if error.encoding.startswith("utf") else encoding
        raise BadInput(code, f"{path}: line {line:,} is not {name} text. {remedy}") from None
    if "\0" in text[:2]:
        cause = "line 1 has NUL characters, so the file may be UTF-32, or UTF-16 without a byte order mark"
        raise BadInput(code, f"{path}: {cause}. {remedy}")
    return text


def peek(head: bytes, encoding: str | None = None) -> str:
    """Returns a file's first bytes as text, to tell its kind. They may end inside a character."""
    return webencodings.decode(head, _lookup(encoding), "replace")[0]


def _lookup(encoding: str | None) -> webencodings.Encoding:
    return webencodings.Encoding(encoding, codecs.lookup(encoding)) if encoding else webencodings.UTF8
