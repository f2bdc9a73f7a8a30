"""Locks that die with their process, so that a run after a crash starts at once."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from filedge_dagster.core.errors import Unavailable

if TYPE_CHECKING:
    import psycopg

log = logging.getLogger(__name__)

BEGIN_UNTIMED = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config(name, value, true) FROM (VALUES
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_in_transaction_session_timeout', '0'),
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
        (CASE WHEN version() ~ 'linux' THEN 'client_connection_check_interval' END, '1s')
    ) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL"""
"""Begins a Postgres transaction that no timeout ends, and that ends soon after its client vanishes."""


@contextmanager
def file_lock(path: Path, what: str) -> Iterator[None]:
    """Holds an OS lock on `path`, waiting for as long as another run holds it."""
    lock = filelock.FileLock(path, thread_local=False)  # The timer of `destinations.reuse` may release it.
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


@contextmanager
def advisory_lock(
    connection: "psycopg.Connection[Any]", key: int, what: str, *, shared: bool = False
) -> Iterator[None]:
    """Holds a Postgres lock, waiting for as long as another run holds it. Raises the driver's errors.

    The connection must be in autocommit mode, and serve nothing else. An open transaction holds the lock,
    since a pooler may hand the session to another client between transactions.
    """
    mode = "_shared" if shared else ""
    try:
        connection.execute(BEGIN_UNTIMED)
        if connection.execute(f"SELECT pg_try_advisory_xact_lock{mode}({key})").fetchone() != (True,):
            log.info("Waiting for another run that is using %s", what)
            connection.execute(f"SELECT pg_advisory_xact_lock{mode}({key})")
        yield
    finally:
        with suppress(connection.Error):
            connection.execute("ROLLBACK")
