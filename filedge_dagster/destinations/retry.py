"""Waits, up to a limit, for a database that another program holds or that is starting."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from filedge_dagster.core.errors import Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")

_given_up: ContextVar[set[str]] = ContextVar("given_up")


class DatabaseBusy(Unavailable):
    """The same call may work in a moment."""


@contextmanager
def wait_once() -> Iterator[None]:
    """Within this block, a database that was waited for in vain is tried again but not waited for."""
    token = _given_up.set(_given_up.get(set()))
    try:
        yield
    finally:
        _given_up.reset(token)


def has_given_up(database: str) -> bool:
    return database in _given_up.get(set())


def retry_while_busy(attempt: Callable[[], T], seconds: float, database: str) -> T:
    """Call `attempt` until it stops raising `DatabaseBusy`, or `seconds` have passed."""
    deadline = None
    while True:
        try:
            return attempt()
        except DatabaseBusy as error:
            if deadline is None:
                wait = 0 if has_given_up(database) else seconds
                deadline = time.monotonic() + wait
                if wait:
                    log.warning("Waiting up to %g s: %s", wait, error.detail)
            if (left := deadline - time.monotonic()) <= 0:
                if seconds:
                    _given_up.get(set()).add(database)
                detail = f"{error.detail}. Gave up after {seconds:g} s (lock_timeout_seconds)"
                raise Unavailable(error.code, detail) from error
            time.sleep(min(left, 0.1))
