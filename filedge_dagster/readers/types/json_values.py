"""JSON parsed and written without changing a digit."""

import json
from typing import Any


class JsonNumber(str):
    """A JSON number, as it was written."""

    __slots__ = ()


class TooDeep(Exception):
    """A value is nested past the limit."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _refuse_constant(word: str) -> Any:
    raise ValueError("NaN and Infinity are not JSON")


def _decoder(constant: Any) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=_object, parse_float=JsonNumber, parse_int=JsonNumber, parse_constant=constant
    )


_STRICT, _WITH_NAN = _decoder(_refuse_constant), _decoder(JsonNumber)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def parse(text: str, nesting: int, allow_nan: bool = False) -> Any:
    """Raises `TooDeep`, or a `ValueError` whose message quotes nothing from the text."""
    try:
        value = (_WITH_NAN if allow_nan else _STRICT).decode(text)
    except RecursionError:
        raise TooDeep from None
    except json.JSONDecodeError as error:
        cause = "more follows the first value" if error.msg == "Extra data" else error.msg.removesuffix(" at")
        raise ValueError(f"{cause} at character {error.pos + 1}") from None
    if text.count("[") + text.count("{") > nesting:
        level = [value] if type(value) in (dict, list) else []
        for _ in range(nesting):
            members = (node.values() if type(node) is dict else node for node in level)
            level = [inner for values in members for inner in values if type(inner) in (dict, list)]
        if level:
            raise TooDeep
    return value


def dump(value: Any) -> str:
    """JSON text. What JSON has no type for, such as a date, becomes a string."""
    kind = type(value)
    if kind is JsonNumber:
        return str(value)
    if kind is dict:
        return "{" + ", ".join([f"{_quoted(str(key))}: {dump(inner)}" for key, inner in value.items()]) + "}"
    if kind is list or kind is tuple:
        return "[" + ", ".join(map(dump, value)) + "]"
    if value is None or kind in (str, bool, int, float):
        return _quoted(value)
    if kind.__name__ == "Decimal":
        return format(value, "f")
    if kind is bytes:
        import base64

        return _quoted(base64.b64encode(value).decode())
    return _quoted(value.isoformat() if hasattr(value, "isoformat") else str(value))
