"""Waits, up to a limit, for a database that another program holds or that is starting."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from filedge_dagster.core.errors import Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")


class NotYet(Unavailable):
    """The same call may work in a moment."""


def patiently(attempt: Callable[[], T], seconds: float) -> T:
    """Call `attempt` until it stops raising `NotYet`, or `seconds` have passed."""
    deadline = None
    while True:
        try:
            return attempt()
        except NotYet as error:
            if deadline is None:
                deadline = time.monotonic() + seconds
                if seconds:
                    log.warning("Waiting up to %g s: %s", seconds, error.detail)
            if (left := deadline - time.monotonic()) <= 0:
                detail = f"{error.detail}. Gave up after {seconds:g} s (lock_timeout_seconds)"
                raise Unavailable(error.code, detail) from error
            time.sleep(min(left, 0.1))
