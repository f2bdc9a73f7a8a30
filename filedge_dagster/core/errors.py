"""The package's errors. Each prints as `code: detail`, with credentials taken out."""

import importlib
from types import ModuleType

from filedge_dagster.core.redact import redact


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
    """A folder, database or table cannot be used now. This does not count against any file's retries."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        detail = f'{module} is not installed. In the filedge-dagster checkout: pip install ".[{extra}]"'
        raise ConfigError("missing_extra", detail) from error
