"""The package's errors. Each prints as `code: detail`, with credentials taken out."""

import importlib
from types import ModuleType

from filedge_dagster.core.redact import ENCODE_HINT, has_unencoded_password, redact, redact_url


class FiledgeError(Exception):
    """The root of every error that this package raises on purpose."""

    key = ""
    """The `Finding.key` of a finding that reports this error."""

    def __init__(self, code: str, detail: str) -> None:
        self.code = code
        self.detail = redact(detail)
        super().__init__(code, self.detail)

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class ConfigError(FiledgeError):
    """The config or the call is wrong. Commands exit 2."""


class BadInput(FiledgeError):
    """A file or manifest is wrong, and trying again with the same bytes and config cannot help."""


class Unavailable(FiledgeError):
    """A folder, database or table cannot be used now. No file is to blame, so no retry is spent."""


def checked_location(url: str) -> str:
    """Return a folder's URL without its secrets. Raise `ConfigError` if its password is ambiguous."""
    if has_unencoded_password(url):
        remedy = f"{ENCODE_HINT}, or move the password and the port to storage_options"
        raise ConfigError(
            "invalid_config", f"{redact_url(url)}: it is unclear where the password ends. {remedy}"
        )
    return redact_url(url)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        detail = f'{module} is not installed. In the filedge-dagster checkout: pip install ".[{extra}]"'
        raise ConfigError("missing_extra", detail) from error
