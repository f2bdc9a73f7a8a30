"""Masks the credentials in a manifest before it is stored or shown."""

import json
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from filedge_dagster.core.redact import redact

_SECRET_MEMBER = re.compile(
    r"""("(?:[\w.-]{0,40}(?:password|passwd|secret|(?:api|access|private|secret)[_-]?key|"""
    r"""(?:access|auth|api|refresh|session|bearer)[_-]?token)|token|authorization)"\s*:\s*)"(?:[^"\\]|\\.)*+\"""",
    re.IGNORECASE,
)
_TELLTALES = ("passw", "secret", 'key"', 'token"', "authorization")

# Compiled on first use, since most commands mask nothing.
_SECRET_NAME = (
    r"password|passwd|passphrase|secret(?!ar)|credential|authorization|(?:^|_)(?:pwd|pass|cookie)$|token$"
    r"|(?:api|access|private|account|signing|encryption|ssh|license)_?key(?!s|word)"
)
_SECRET_VALUE = (
    r"""\bBearer [\w.~+/=-]{8,}|(?<![\w-])eyJ[\w-]{8,}\.[\w.-]+|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"""
    r"""|\b(?:[sr]k_(?:live|test)_|gh[pousr]_|xox[abprs]-)[\w-]{8,}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^"]*"""
)
_JSON_KEY = r'"([^"\\\n]{1,100})"\s*:\s*(?!\s|null|true|false)'
_YAML_KEY = r"""(?<![\w-])([\w-]{1,100})["']?:(?:[ \t]+|(?=\s))"""


def redact_json(text: str) -> str:
    """As `redact`, and also the text values of JSON keys such as `password` and `api_key`."""
    lowered = text.lower()
    if any(word in lowered for word in _TELLTALES):
        text = _SECRET_MEMBER.sub(r'\1"***"', text)
    return redact(text)


def mask(value: Any) -> Any:
    """The value as plain JSON, with `***` for whatever looks like a credential, by its key or its form."""
    if isinstance(value, dict):
        return {
            str(key): "***" if _is_secret(str(key)) and not isinstance(item, bool | None) else mask(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return mask_text(str(value))


def mask_text(text: str) -> str:
    """As `redact`, and also whatever has the form of a token or a private key."""
    return re.sub(_SECRET_VALUE, "***", redact(text))


def mask_json(text: str) -> str:
    """JSON text as written, but with `***` wherever `mask` would put it. It need not be well-formed."""
    return mask_text(_mask_members(text, re.compile(_JSON_KEY), _end_of_json_value))


def mask_yaml(text: str) -> str:
    return mask_text(_mask_members(text, re.compile(_YAML_KEY), _end_of_yaml_value))


@lru_cache(maxsize=1024)
def _is_secret(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, re.sub(r"[\s.-]", "_", name.lower())))


def _mask_members(text: str, keys: re.Pattern[str], end_of_value: Callable[[str, int], int]) -> str:
    pieces, done, position = [], 0, 0
    while key := keys.search(text, position):
        position = key.end()
        if _is_secret(key[1]):
            pieces += [text[done:position], '"***"']
            done = position = end_of_value(text, position)
    return "".join(pieces) + text[done:]


def _end_of_json_value(text: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return len(text)


def _end_of_yaml_value(text: str, start: int) -> int:
    """The rest of the line, and the lines below it that are indented further or are items of its list."""
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(line) - len(line.lstrip(" -"))
    value = re.compile(rf".*(?:[\r\n]+ {{{indent}}}[ -].*)*").match(text, start)
    return value.end() if value else len(text)
