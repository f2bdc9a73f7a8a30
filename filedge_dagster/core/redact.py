"""Keeps credentials out of text that is logged, shown or stored."""

import re
from urllib.parse import unquote

# The second alternative is a password with an unencoded slash. Digits before a slash are taken for a port.
_USER_INFO = re.compile(r"""(?<=:/)(/?[^\s/:@"'\\[]*):(?:[^\s/"\\]+|(?!\d*/)[^\s"\\]{1,200})@""")
_PARAMETER = re.compile(
    r"""([?&;](?:password|passwd|pwd|secret|client_secret|token|access_token|auth_token|api_?key|sig|"""
    r"""signature|x-amz-(?:signature|credential|security-token)|x-goog-signature)=)[^\s&;"'\\]+""",
    re.IGNORECASE,
)
_CONNECTION_STRING = re.compile(r"""(\bpassword=)[^\s&;"'\\]+""", re.IGNORECASE)

ENCODE_HINT = "Percent-encode any of @ / ? # % & and spaces in the URL's password"

_SCHEME = r"[A-Za-z][\w+.-]*://"
_HOST = r"(?:[\w.%-]*|\[[\w:.%]+\])(?::\d*)?"
_ADDRESS = rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[\w.%/$+-]*)?(?:\?.*)?"
_ENCODED = r"(?:[^\s/@?#%]|%[0-9A-Fa-f]{2})*"
_SECRET_KEY = r"(?is)\?(?:.*?[&;\s])??[\w-]*(?:pass|pwd|secret|token|key|sig|credential)[\w-]*="


def redact(text: str) -> str:
    """Replaces passwords and tokens in URLs and connection strings with `***`. Valid JSON stays valid."""
    if "@" in text:
        text = _USER_INFO.sub(r"\1:***@", text)
    if "=" in text:
        text = _CONNECTION_STRING.sub(r"\1***", _PARAMETER.sub(r"\1***", text))
    return text


def describe_url(url: str) -> str:
    """Returns a database URL's scheme, host and database, to name it in a message.

    The URL may be malformed. A part that could belong to a password is left out.
    """
    if url.startswith("sqlite:///"):
        return redact(url)
    if not (scheme := re.match(_SCHEME, url)):
        return "***"
    before, _, after = url[scheme.end() :].rpartition("@")
    address = re.fullmatch(_ADDRESS, after, re.DOTALL)
    if not address or re.search(r"[?&;\s][\w-]+=", before):  # The last @ may be inside a parameter.
        return f"{scheme[0]}***"
    hosts = re.sub(r":\d*(?=,|$)", "", address["hosts"])
    return f"{scheme[0]}{hosts}{address['path'] or ''}"


def redact_url(url: str) -> str:
    """Returns a folder's path or URL with `***` for its password, even one that is not percent-encoded."""
    if not (scheme := re.search(_SCHEME, url)):
        return url
    if secret := re.search(_SECRET_KEY, url):
        if "@" in url[secret.end() :]:
            return f"{url[: scheme.end()]}***"
        url = f"{url[: secret.end()]}***"
    if password := _find_password(url):
        return f"{url[: password.start(1)]}***{url[password.end(1) :]}"
    return redact(url)


def has_unencoded_password(url: str) -> bool:
    """Whether a parser could take a piece of the URL's password for its host, port or path."""
    password = _find_password(url)
    return bool(password and re.search(r"""[\s/?#"\\[\]]|::""", password[1]))


def _find_password(url: str) -> re.Match[str] | None:
    """Matches, as group 1, all between the colon after the user and the last `@`."""
    scheme = re.search(_SCHEME, url)
    return scheme and re.compile(r"[^/:]*:(.*)@", re.DOTALL).match(url, scheme.end())


def redact_error(text: str, url: str) -> str:
    """Returns a driver's error text about `url`, without the URL's secrets.

    A driver may take pieces of an unencoded password for the host, port or path, and quote them. So for such
    a URL, a hint replaces the whole text.
    """
    scheme = re.search(_SCHEME, url)
    rest = url[scheme.end() :] if scheme else ""
    password = rest.rpartition("@")[0].partition(":")[2]
    if not re.fullmatch(_ENCODED, password) or not re.match(rf"(?:[^/]*@)?{_HOST}(?:[/?,]|$)", rest):
        return f"the error is not shown, since it may quote the password. {ENCODE_HINT}"
    secrets = [password]
    if secret := re.search(_SECRET_KEY, url):
        secrets += re.split(r"[&;#=@\s]", url[secret.end() :])
    for word in sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", "***", text)
    return redact(text)
