"""Locks that die with their process, so that a run after a crash starts at once."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from filedge_dagster.core.errors import Unavailable

log = logging.getLogger(__name__)


@contextmanager
def file_lock(path: Path, what: str) -> Iterator[None]:
    """Hold an OS lock on `path`, waiting for as long as another run holds it."""
    lock = filelock.FileLock(path)
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            log.info("Waiting for another run that is using %s", what)
            lock.acquire()
    except OSError as error:
        raise Unavailable("lock_unavailable", f"{path}: {error.strerror or error}") from error
    try:
        yield
    finally:
        lock.release()


def file_lock_is_held(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with filelock.FileLock(path, blocking=False):
            return False
    except filelock.Timeout:
        return True


def advisory_key(*names: str) -> int:
    """The Postgres advisory lock key for a name."""
    digest = hashlib.sha256("\0".join(("filedge", *names)).encode()).digest()
    return int.from_bytes(digest[:8], "big", signed=True)
