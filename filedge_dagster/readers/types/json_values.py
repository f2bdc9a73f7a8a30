"""Parses and writes JSON without changing a digit."""

import base64
import json
from decimal import Decimal
from functools import partial
from typing import Any

from filedge_dagster.core.documents import MAX_NESTING, excess_depth


class JsonNumber(str):
    """A JSON number, as it was written."""

    __slots__ = ()


class TooDeep(Exception):
    """A value is nested past `limits.nesting`. The message gives the remedy."""

    def __init__(self, limit: int, depth: int = MAX_NESTING + 1) -> None:
        # The highest limit also lets in any deeper values that follow in the file.
        remedy = "It cannot be set above" if depth > MAX_NESTING else "To read it, set limits.nesting:"
        super().__init__(f"nested deeper than limits.nesting ({limit}). {remedy} {MAX_NESTING}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _refuse_constant(word: str) -> Any:
    raise ValueError("NaN and Infinity are not JSON")


_decoder = partial(json.JSONDecoder, object_pairs_hook=_object, parse_float=JsonNumber, parse_int=JsonNumber)
_STRICT, _WITH_NAN = _decoder(parse_constant=_refuse_constant), _decoder(parse_constant=JsonNumber)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def parse(text: str, nesting: int, allow_nan: bool = False) -> Any:
    """Parses one value. Raises `TooDeep`, or a `ValueError` whose message quotes nothing from the text."""
    try:
        value = (_WITH_NAN if allow_nan else _STRICT).decode(text)
    except RecursionError:
        raise TooDeep(nesting) from None
    except json.JSONDecodeError as error:
        cause = "more follows the first value" if error.msg == "Extra data" else error.msg.removesuffix(" at")
        raise ValueError(f"{cause} at character {error.pos + 1}") from None
    if depth := excess_depth(text, value, nesting):
        raise TooDeep(nesting, depth)
    return value


def dump(value: Any) -> str:
    """Returns JSON text. A value that JSON has no type for, such as a date, becomes a string."""
    kind = type(value)
    if kind is JsonNumber:
        return str(value)
    if kind is dict:
        return "{" + ", ".join([f"{_quoted(str(key))}: {dump(inner)}" for key, inner in value.items()]) + "}"
    if kind is list or kind is tuple:
        return "[" + ", ".join(map(dump, value)) + "]"
    if value is None or kind in (str, bool, int, float):
        return _quoted(value)
    if kind is Decimal:
        return format(value, "f")
    if kind is bytes:
        return _quoted(base64.b64encode(value).decode())
    return _quoted(value.isoformat() if hasattr(value, "isoformat") else str(value))
