"""Decrypts PGP messages and checks their signatures.

pysequoia streams only from one path to another, and blocks other threads meanwhile. So it runs in a child
process, between two pipes. The child ends when its socket closes, and so with this process.
"""

import json
import os
import socket
import subprocess
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import BoundedSemaphore
from typing import Any, BinaryIO, NamedTuple

from filedge_dagster.config.wrappings import Pgp
from filedge_dagster.core.compression import BLOCK_BYTES
from filedge_dagster.core.errors import BadInput, ConfigError, import_extra
from filedge_dagster.envelopes.spool import Spool

_MOST_WORKERS = 4
_UNUSABLE = {
    "key": "holds no secret key that can decrypt. Export it with `gpg --export-secret-keys`, and check "
    "pgp.passphrase, and that the key has not expired",
    "signer": "holds no public key. Export it with `gpg --export`",
}


class ClearText(NamedTuple):
    spool: Spool
    is_signed: bool
    """Whether `pgp.signer` signed it."""


class Decrypter:
    """Decrypts with a pipeline's keys. Threads may share one. Raises `ConfigError` for a missing key."""

    def __init__(self, settings: Pgp) -> None:
        import_extra("pysequoia", "pgp")
        import_extra("cryptography", "pgp")
        self._settings = settings
        key, passphrase, signer = (_secret(settings, name) for name in ("key", "passphrase", "signer"))
        self._secrets = {
            "key": key.hex(),
            "signer": signer.hex(),
            "passphrase": passphrase.rstrip(b"\r\n").decode(errors="replace") or None,
        }
        self._idle: list[_Worker] = []
        self._turns = BoundedSemaphore(_MOST_WORKERS)

    def decrypt(self, stream: BinaryIO, place: str, count: Callable[[int], None]) -> ClearText:
        """Returns a message's clear text, once all of it is known to be intact. Raises `BadInput`.

        `count` is given the size so far after each block, and may raise to stop.
        """
        with self._turns:
            try:
                worker = self._idle.pop()
            except IndexError:
                worker = _Worker(self._secrets, self._settings)
            verify = bool(self._settings.signer)
            for key in range(worker.keys):
                outcome, spool = worker.run(stream, count, key=key, verify=verify)
                if outcome == "failed" and verify:
                    # If only the signature is at fault, this works. A signed message may still be inside.
                    outcome, spool = worker.run(stream, count, key=key, verify=False)
                if outcome != "no_key":
                    break
            self._idle.append(worker)
        if outcome == "no_key":
            cause = "it is not encrypted for the key or passphrase under pgp"
            remedy = "Set the right one and requeue the file, or give the sender your public key"
            raise BadInput("decryption_failed", f"{place}: {cause}. {remedy}")
        if outcome == "failed":
            cause = "the PGP message is cut off or damaged, has no integrity check, or uses bzip2 or Blowfish"
            remedy = "Ask for the file again, made with AES and zlib"
            raise BadInput("decryption_failed", f"{place}: {cause}. {remedy}")
        return ClearText(spool, outcome == "signed")


class _Worker:
    """A running `pgp_worker.py`, which has unlocked the keys. It is stopped once nothing refers to it."""

    def __init__(self, secrets: dict[str, Any], settings: Pgp) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            program = [sys.executable, "-P", str(Path(__file__).with_name("pgp_worker.py"))]
            process = subprocess.Popen(
                program,
                env=os.environ | {"RUST_BACKTRACE": "0"},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        self._stop = weakref.finalize(self, _stop, process, self._channel)
        self._channel.sendall(json.dumps(secrets).encode() + b"\n")
        answer = self._answer()
        if name := answer.get("unusable"):
            self._stop()
            raise _bad_key(name, f"{_location(getattr(settings, name))} {_UNUSABLE[name]}")
        self.keys: int = answer["keys"]

    def run(self, stream: BinaryIO, count: Callable[[int], None], **job: object) -> tuple[str, Spool]:
        """Passes a message through the child, and returns the outcome and what came out."""
        spool = Spool(encrypted=True)
        (their_input, message), (clear, their_output) = os.pipe(), os.pipe()
        with ThreadPoolExecutor(1) as pool, open(clear, "rb") as output:
            feeding = pool.submit(_feed, stream, message)
            try:
                try:
                    socket.send_fds(self._channel, [json.dumps(job).encode()], [their_input, their_output])
                finally:
                    os.close(their_input)
                    os.close(their_output)
                while block := output.read(BLOCK_BYTES):
                    spool.write(block)
                    count(spool.size)
                feeding.result()
                return self._answer()["outcome"], spool
            except BaseException:
                self._stop()
                raise

    def _answer(self) -> dict[str, Any]:
        with self._channel.makefile("rb") as lines:
            if line := lines.readline():
                return dict(json.loads(line))
        raise OSError("the process that decrypts it has ended. It may have run out of memory")


def _feed(stream: BinaryIO, pipe: int) -> None:
    with suppress(BrokenPipeError), open(pipe, "wb") as message:  # The child stops reading at a fault.
        stream.seek(0)
        while block := stream.read(BLOCK_BYTES):
            message.write(block)


def _stop(process: "subprocess.Popen[bytes]", channel: socket.socket) -> None:
    channel.close()
    process.kill()
    process.wait()


def _secret(settings: Pgp, name: str) -> bytes:
    """Returns what a setting refers to, or nothing if it is unset."""
    if (reference := getattr(settings, name)) is None:
        return b""
    scheme, _, place = reference.partition(":")
    try:
        secret = os.fsencode(os.environ[place]) if scheme == "env" else Path(place).read_bytes()
    except KeyError:
        raise _bad_key(name, f"{_location(reference)} is not set") from None
    except OSError as error:
        raise _bad_key(name, f"{place}: {error.strerror}") from None
    if not secret.strip():
        raise _bad_key(name, f"{_location(reference)} is empty")
    return secret


def _location(reference: str) -> str:
    scheme, _, place = reference.partition(":")
    return f"the environment variable {place}" if scheme == "env" else place


def _bad_key(name: str, cause: str) -> ConfigError:
    return ConfigError("invalid_key", f"under pgp, for the {name}, {cause}")
