"""Masks the credentials in a manifest before it is stored or shown.

A credential is known by its name or by its form. Cursors and page tokens stay, since ranges chain on them.
"""

import json
import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import starmap
from typing import Any

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.redact import redact

MASK = "***"

# Names are matched in snake case.
_SECRET_NAME = (
    r"pass_?(?:word|wd|phrase|code)|secret(?!ar)|credential|authorization"
    r"|(?:^|_)(?:pwd|pass|cookies?|bearer|jwt|sas|sig|signature|dsn|webhook(?:_url)?)$|token$"
    r"|conn(?:ection)?_?str(?:ing)?$|(?:^|_)keyfile_(?:dict|json)$"
    r"|(?:api|access|private|account|signing|encryption|ssh|pgp|gpg|hmac|license|subscription|shared|master"
    r"|app|application|auth|client|consumer|service|storage|functions)_?key(?!s|word)"
)
_CURSOR_NAME = (
    r"(?:^|_)cursor(?:_(?:start|end|low|high|value|token))?$"
    r"|(?:^|_)(?:page|paging|pagination|next|continuation|resume|sync|delta|skip|start|end)_?token$"
)
_HARMLESS_HEADERS = frozenset({"accept", "accept_encoding", "content_type", "user_agent"})

_SECRET_FORM = (
    r"(?<![\w-])(?:[Bb]earer (?=[\w.~+/=-]{8}|\w*\d)[\w.~+/=-]+|Basic (?=[A-Za-z]*[\d+/=])[A-Za-z\d+/=]{8,}"
    r"|eyJ[\w-]{8,}\.[\w.-]+|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|sk-[\w-]{0,16}[A-Za-z\d]{20}[\w-]*"
    r"|(?:[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{8,})"
    r'|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^"]*|(?<=hooks\.slack\.com/services/)[\w/]+'
)
# In these schemes the user name is often the token. In others, such as `abfss`, it is part of the address.
_USER_INFO = (
    r"""(?i)\b((?:https?|wss?|grpcs?|nats|rediss?)://)[^\s/?#"\\]+(?=@)"""
    r"""|(\boracle:\w+:\w+/|(?<![\w.-])[\w.-]{1,64}:(?=[^\s@]{1,200}@tcp\())[^\s@]{1,200}(?=@)"""
)
_NAME_IN_TEXT = r"""(?<![\w./-])([\w.-]{1,100})(?:\\?["']\s?:\s*|:[ \t]+|[ \t]?=[ \t]?(?!=))"""
_NAME_IN_DOCUMENT = r"""(?<![\w.-])([\w.-]{1,100})["']?\s*:(?!\s*(?:null|true|false)\b)"""
_QUOTED = r"""\\"[^"]*"|"(?:[^"\\]|\\.)*"?|'[^']*'?|\{(?:[^}]|\}\})*\}?"""
_JSON_STRING = r'"([^"]*)"\s*(:?)'
_NO_WORDS = r"[0-9a-fTZ:+.-]*"
"""A digest, a UUID, a number or a time. No credential's name or form can be spelt with these."""

_compiled = cache(re.compile)
"""Patterns are compiled on first use, since most commands mask nothing."""


def mask(value: Any) -> Any:
    """Returns the value as plain JSON, with `***` for each credential."""
    if isinstance(value, str):
        return mask_text(value)
    if isinstance(value, dict):
        masked = {_mask_short_text(str(name)): _mask_member(str(name), item) for name, item in value.items()}
        if "value" in masked and isinstance(name := value.get("name", value.get("key")), str):
            masked["value"] = _mask_member(name, value["value"])
        return masked
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return mask_text(str(value))


def mask_text(text: str) -> str:
    """Returns free text with `***` for the credentials in its URLs, headers and connection strings."""
    return _mask_text(text) if len(text) > 200 else _mask_short_text(text)


def mask_json(text: str) -> str:
    """Returns JSON text as it is if it holds no credential, and otherwise written again with each masked."""
    return mask_document(text, _DECODER.decode)


def is_plainly_harmless(text: str) -> bool:
    """Whether a quick scan shows that valid JSON text holds no credential.

    True means that `mask_json` would return it unchanged. False means that `mask_json` must decide.
    """
    return "\\" not in text and all(starmap(_is_harmless_string, _compiled(_JSON_STRING).findall(text)))


@lru_cache(maxsize=256)
def _is_harmless_string(text: str, colon: str) -> bool:
    if colon and (text == "value" or _kind(text) not in ("other", "cursor")):
        return False
    return bool(_compiled(_NO_WORDS).fullmatch(text)) or mask_text(text) == text


def mask_document(text: str, parse: Callable[[str], Any], *, comments: bool = False) -> str:
    """Masks any text that `parse` reads, as `mask_json` does. Other text is cut at its first credential."""
    try:
        document = parse(text)
        masked = mask(document)
        # The second comparison keeps a date, which `mask` turns into text, from counting as a difference.
        if masked != document and masked != json.loads(json.dumps(document, default=str, skipkeys=True)):
            return json.dumps(masked, indent=2)
    except (ValueError, RecursionError, BadInput):
        return _cut_at_credential(text)
    return _cut_at_credential(text) if comments else text


def _keep_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members |= {f"{n}.{name}": item for n, (name, item) in enumerate(pairs) if members[name] is not item}
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_keep_repeated_keys)


def _cut_at_credential(text: str) -> str:
    for found in _compiled(_NAME_IN_DOCUMENT).finditer(text):
        if _kind(found[1]) in ("secret", "headers"):
            return f"{mask_text(text[: found.start()])}{found[0]} {MASK}"
    return mask_text(text)


@lru_cache(maxsize=4096)
def _kind(name: str) -> str:
    """Classifies a name as `cursor`, `secret`, `auth`, `headers`, `harmless header` or `other`."""
    name = re.sub(r"[\s.-]|(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
    if re.search(_CURSOR_NAME, name):
        return "cursor"
    if re.search(_SECRET_NAME, name):
        return "secret"
    if (last := name.rpartition("_")[2]) in ("auth", "headers"):
        return last
    return "harmless header" if name in _HARMLESS_HEADERS else "other"


def _mask_member(name: str, value: Any) -> Any:
    if (kind := _kind(name)) == "other":
        return mask_text(value) if type(value) is str else mask(value)
    match kind, value:
        case _, None | bool():
            return value
        case "cursor", str():
            return value
        case ("secret", _) | ("auth", str() | list()):
            return MASK
        case "headers", dict():  # A service may give its credential's header any name.
            return {str(key): item if _is_harmless(key) else MASK for key, item in mask(value).items()}
        case "headers", list():
            return [_mask_header(item) for item in value]
    return mask(value)


def _mask_header(header: Any) -> Any:
    match header:
        case [str(name), _] if not _is_harmless(name):
            return [mask_text(name), MASK]
        case {"value": _} if not _is_harmless(header.get("name", header.get("key"))):
            return mask(header) | {"value": MASK}
    return mask(header)


def _is_harmless(header: Any) -> bool:
    return _kind(str(header)) in ("harmless header", "cursor")


def _mask_text(text: str) -> str:
    text = _compiled(_SECRET_FORM).sub(MASK, text)
    if "@" in text:
        text = _compiled(_USER_INFO).sub(rf"\1\2{MASK}", text)
    return redact(_mask_named_values(text) if "=" in text or ":" in text else text)


_mask_short_text = lru_cache(maxsize=1024)(_mask_text)


def _mask_named_values(text: str) -> str:
    """Masks the values of `name=value` and `name: value`, where the name is a credential's."""
    pieces, done, position = [], 0, 0
    while found := _compiled(_NAME_IN_TEXT).search(text, position):
        position = found.end()
        if (unquoted := _secret_value_pattern(found)) and (
            value := _compiled(f"{_QUOTED}|{unquoted}").match(text, position)
        ):
            pieces += [text[done:position], MASK]
            done = position = value.end()
    return "".join(pieces) + text[done:]


def _secret_value_pattern(found: re.Match[str]) -> str | None:
    """The pattern of the unquoted value after a name, or None if that name is no credential's."""
    name, before = found[1], found.string[found.start() - 1 : found.start()]
    is_secret = _kind(name) in ("secret", "auth")
    if before in ("?", "&"):
        return r"""[^\s&"']+""" if is_secret or name.lower() == "key" else None
    if not is_secret:
        return None
    if "=" in found[0]:
        return r'[^;\n"]+' if before == ";" else r"""[^;\n"]{1,200}(?=;)|[^\s;"']+"""
    # A dotted name before a bare colon is a field's place in a message.
    return None if "." in name and found[0].strip() == f"{name}:" else r"(?!\*\*\*)[^\r\n]+"
