"""Encrypts and hashes protected columns, byte for byte as Filedge does."""

import base64
import hmac
import json
import os
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from filedge_dagster.config.columns import Column
from filedge_dagster.config.rivet import RivetColumn
from filedge_dagster.core.errors import ConfigError, import_extra

SEALED = "filedge-protected:"
WITHHELD = SEALED + "withheld"
"""Replaces, in a quarantine file, a value that can be neither shown nor protected."""


class ColumnProtector:
    """Encrypts or hashes the values of one column with its keys."""

    def __init__(self, column: Column | RivetColumn) -> None:
        self._dest = column.dest
        self._cipher = self._hash_key = None
        keys = b""
        if column.encrypt:
            key = _key(column, column.encrypt.key)
            if len(key) != 32:
                raise _bad_key(column, f"{column.encrypt.key} must hold 32 bytes")
            self._cipher = import_extra("cryptography.hazmat.primitives.ciphers.aead", "crypto").AESGCM(key)
            keys += key
        if column.hash:
            self._hash_key = _key(column, column.hash.key)
            if len(self._hash_key) < 32:
                raise _bad_key(column, f"{column.hash.key} must hold 32 bytes or more")
            keys += self._hash_key
        # The key goes in as the message, so that no cell's digest can be the sealing key.
        self._seal_key = hmac.digest(b"filedge-dagster quarantine seal", keys, "sha256")

    def protect(self, value: Any, written: Any) -> str:
        """Returns the text to store for a typed value. `written` is how the file wrote it."""
        data = _filedge_text(value, written).encode()
        if self._cipher:
            nonce = os.urandom(12)
            sealed = self._cipher.encrypt(nonce, data, None)
            data = base64.b64encode(b"\x01" + nonce + sealed[-16:] + sealed[:-16])
        if self._hash_key:
            data = base64.b64encode(hmac.digest(self._hash_key, data, "sha256"))
        return data.decode()

    def seal(self, stored: str) -> str:
        """Signs a protected value for quarantine, so that it is not protected again when it returns."""
        return f"{stored}.{self._proof(stored)}"

    def unseal(self, token: str) -> str | None:
        """Returns this column's protected value from a quarantine token. None if no signature fits."""
        for part in token.removeprefix(SEALED).split(":"):
            stored, _, proof = part.partition(".")
            if hmac.compare_digest(proof.encode(), self._proof(stored).encode()):
                return stored
        return None

    def _proof(self, stored: str) -> str:
        return hmac.digest(self._seal_key, json.dumps([self._dest, stored]).encode(), "sha256")[:16].hex()


def _filedge_text(value: Any, written: Any) -> str:
    if isinstance(value, datetime):
        # Filedge keeps the offset, or the lack of one, that the file had.
        with suppress(ValueError):
            value = written if isinstance(written, datetime) else datetime.fromisoformat(str(written))
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)


def _key(column: Column | RivetColumn, reference: str) -> bytes:
    scheme, _, place = reference.partition(":")
    try:
        if scheme == "env":
            return base64.b64decode(os.environ[place].strip(), validate=True)
        return Path(place).read_bytes().removesuffix(b"\n")
    except KeyError:
        raise _bad_key(column, f"the environment variable {place} is not set") from None
    except ValueError:
        raise _bad_key(column, f"the environment variable {place} must hold base64") from None
    except OSError as error:
        raise _bad_key(column, f"{place}: {error.strerror}") from None


def _bad_key(column: Column | RivetColumn, cause: str) -> ConfigError:
    return ConfigError("invalid_key", f"column {column.dest!r}: {cause}")
