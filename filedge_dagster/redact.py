"""Keeps credentials out of text that is logged, shown or stored."""

import re

_USER_INFO = re.compile(r"""(?<=://)([^\s/:@"'\\]*):[^\s/"\\]+@""")
_PARAMETER = re.compile(
    r"""([?&;](?:password|passwd|pwd|secret|client_secret|token|access_token|auth_token|api_?key|sig|"""
    r"""signature|x-amz-(?:signature|credential|security-token)|x-goog-signature)=)[^\s&;"'\\]+""",
    re.IGNORECASE,
)
_CONNECTION_STRING = re.compile(r"""(\bpassword=)[^\s&;"'\\]+""", re.IGNORECASE)
_SECRET_MEMBER = re.compile(
    r"""("(?:[\w.-]{0,40}(?:password|passwd|secret|(?:api|access|private|secret)[_-]?key|"""
    r"""(?:access|auth|api|refresh|session|bearer)[_-]?token)|token|authorization)"\s*:\s*)"(?:[^"\\]|\\.)*+\"""",
    re.IGNORECASE,
)
_TELLTALES = ("passw", "secret", 'key"', 'token"', "authorization")


def redact(text: str) -> str:
    """Replace passwords and tokens in URLs and connection strings with `***`. Valid JSON stays valid."""
    if "@" in text:
        text = _USER_INFO.sub(r"\1:***@", text)
    if "=" in text:
        text = _CONNECTION_STRING.sub(r"\1***", _PARAMETER.sub(r"\1***", text))
    return text


def redact_json(text: str) -> str:
    """As `redact`, and also the text values of JSON keys such as `password` and `api_key`."""
    lowered = text.lower()
    if any(word in lowered for word in _TELLTALES):
        text = _SECRET_MEMBER.sub(r'\1"***"', text)
    return redact(text)
