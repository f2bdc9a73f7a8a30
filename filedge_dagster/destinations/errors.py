"""Turns a client library's errors into ours, without the credentials that they may quote."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import quote, unquote

from filedge_dagster.core.errors import FiledgeError, Unavailable

_SECRET_NAME = re.compile("(?i)secret|passw|token|credential|sas|key|authorization|connection.?string")
_PASSWORD = re.compile(r"://[^/:@]*:(.+)@")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LONGEST = 600


def secrets_in(options: Mapping[str, object]) -> list[str]:
    """Returns the values that have a credential's name, and the passwords of URLs, at any depth."""
    found = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            found += secrets_in(value)
        elif isinstance(value, str):
            found += [value] if _SECRET_NAME.search(name) else _PASSWORD.findall(value)
    return found


@contextmanager
def as_unavailable(place: str, secrets: Iterable[str]) -> Iterator[None]:
    """Turns every error that is not ours into `Unavailable`, since it is no file's fault."""
    try:
        yield
    except FiledgeError:
        raise
    except Exception as error:  # noqa: BLE001 - The libraries pass on the errors of many others.
        cause = _COLOUR.sub("", str(error))
        spellings = {
            spelt for secret in secrets for spelt in (secret, quote(secret, safe=""), unquote(secret))
        }
        for secret in sorted(spellings - {""}, key=len, reverse=True):
            cause = cause.replace(secret, "***")
        cause = " ".join(cause.split())[:_LONGEST] or type(error).__name__
        raise Unavailable("destination_unavailable", f"{place}: {cause}") from None
