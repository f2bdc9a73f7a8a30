"""JSON from strangers: any common encoding, within limits, with errors that give the place."""

import codecs
import json
import math
import re
from typing import Any

from filedge_dagster.config.limits import Limits
from filedge_dagster.core.errors import BadInput

MALFORMED = "manifest_malformed_json"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPED_SURROGATE_OR_NUL = re.compile(r"\\u(?:[dD][89a-fA-F]|0000)")


def decode(content: bytes, path: str) -> str:
    """The text of a manifest saved as UTF-8, with or without a byte order mark, or as UTF-16 or UTF-32."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    if encoding is None:
        encoding = json.detect_encoding(content) if b"\0" in content[:4] else "utf-8-sig"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise BadInput(MALFORMED, f"{path}: byte {error.start} is not {error.encoding} text") from error


def parse_json(text: str, path: str, limits: Limits) -> Any:
    """Raises `BadInput`: `manifest_malformed_json` or `limit_exceeded`."""
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadInput(
            MALFORMED, f"{path}: line {error.lineno}, column {error.colno}: {error.msg}"
        ) from error
    except ValueError as error:
        raise BadInput(MALFORMED, f"{path}: {error}") from error
    except RecursionError as error:
        raise too_deep(path, limits) from error
    if text.count("[") + text.count("{") > limits.nesting:
        _check_depth(document, path, limits)
    if _ESCAPED_SURROGATE_OR_NUL.search(text):
        return _storable(document)
    return document


def _not_a_number(word: str) -> Any:
    raise ValueError(f"{word} is not a JSON value")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text[:30]} is too large for a number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_not_a_number, parse_float=_finite)


def too_deep(path: str, limits: Limits) -> BadInput:
    return BadInput("limit_exceeded", f"{path}: nested deeper than limits.nesting ({limits.nesting})")


def _check_depth(document: Any, path: str, limits: Limits) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limits.nesting):
        members = (node.values() if type(node) is dict else node for node in level)
        level = [value for values in members for value in values if type(value) in (dict, list)]
        if not level:
            return
    raise too_deep(path, limits)


def _storable(value: Any) -> Any:
    """The value with lone surrogates and NUL, which databases refuse, spelt as escapes."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode().replace("\0", "\\u0000")
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    return value
