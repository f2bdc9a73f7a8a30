"""Retries, for a limited time, a database that another program holds or that is starting."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from filedge_dagster.core.errors import Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")

_given_up: ContextVar[set[str]] = ContextVar("given_up")


class DatabaseBusy(Unavailable):
    """The database is locked, full or starting, so the same call may work in a moment."""


@contextmanager
def wait_once() -> Iterator[None]:
    """Within this block, a database whose wait has timed out once is tried again without waiting."""
    token = _given_up.set(_given_up.get(set()))
    try:
        yield
    finally:
        _given_up.reset(token)


def has_given_up(database: str) -> bool:
    return database in _given_up.get(set())


def retry(attempt: Callable[[], T], retried: type[Unavailable], seconds: float) -> T:
    """Calls `attempt` until it stops raising `retried`. After `seconds`, raises the last error."""
    try:
        return attempt()
    except retried as error:
        if not seconds:
            raise
        if retried is DatabaseBusy:
            log.warning("Waiting up to %g s: %s", seconds, error.detail)
    # Imported only now, since nearly every first attempt works.
    from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

    stop, wait = stop_after_delay(seconds), wait_fixed(0.1)
    return Retrying(retry=retry_if_exception_type(retried), stop=stop, wait=wait, reraise=True)(attempt)


def retry_while_busy(attempt: Callable[[], T], seconds: float, database: str) -> T:
    """Calls `attempt` until it stops raising `DatabaseBusy`. After `seconds`, raises `Unavailable`."""
    try:
        return retry(attempt, DatabaseBusy, 0 if has_given_up(database) else seconds)
    except DatabaseBusy as error:
        if seconds:
            _given_up.get(set()).add(database)
        detail = f"{error.detail}. Gave up after {seconds:g} s (lock_timeout_seconds)"
        raise Unavailable(error.code, detail) from error
