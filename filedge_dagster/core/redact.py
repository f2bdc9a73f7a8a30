"""Keeps credentials out of text that is logged, shown or stored."""

import re

_USER_INFO = re.compile(r"""(?<=://)([^\s/:@"'\\]*):[^\s/"\\]+@""")
_PARAMETER = re.compile(
    r"""([?&;](?:password|passwd|pwd|secret|client_secret|token|access_token|auth_token|api_?key|sig|"""
    r"""signature|x-amz-(?:signature|credential|security-token)|x-goog-signature)=)[^\s&;"'\\]+""",
    re.IGNORECASE,
)
_CONNECTION_STRING = re.compile(r"""(\bpassword=)[^\s&;"'\\]+""", re.IGNORECASE)


def redact(text: str) -> str:
    """Replace passwords and tokens in URLs and connection strings with `***`. Valid JSON stays valid."""
    if "@" in text:
        text = _USER_INFO.sub(r"\1:***@", text)
    if "=" in text:
        text = _CONNECTION_STRING.sub(r"\1***", _PARAMETER.sub(r"\1***", text))
    return text
