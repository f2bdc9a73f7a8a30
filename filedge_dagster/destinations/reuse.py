"""Keeps a database open from one entry of a run to the next, since opening it can cost more than an entry."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 0.05
"""How long an unused database stays open, so that its lock is not held through a wait for another."""
LIFE_SECONDS = 1.0
"""One that has been open for longer is not kept, so that others get their turn."""


class _Opened(NamedTuple):
    key: Hashable
    database: Any
    cleanup: ExitStack
    since: float


class _Slot:
    """Holds at most one unused database, and closes it on a timer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: _Opened | None = None
        self._timer: threading.Timer | None = None

    def keep(self, opened: _Opened) -> None:
        self.take()
        with self._lock:
            self._kept, self._timer = opened, threading.Timer(IDLE_SECONDS, self.take)
            self._timer.start()

    def take(self, key: Hashable = None) -> _Opened | None:
        """Empties the slot. Returns the database if it has this key, and otherwise closes it."""
        with self._lock:
            kept, self._kept = self._kept, None
            if self._timer:
                self._timer.cancel()
            if kept and kept.key != key:
                kept.cleanup.close()
                return None
            return kept


_slot: ContextVar[_Slot | None] = ContextVar("slot", default=None)


@contextmanager
def reusing_databases() -> Iterator[None]:
    """Within this block, `reusable` keeps a database open for a moment after each use."""
    token = _slot.set(slot := _Slot())
    try:
        yield
    finally:
        _slot.reset(token)
        slot.take()


@contextmanager
def reusable(key: Hashable, open_database: Callable[[], AbstractContextManager[T]]) -> Iterator[T]:
    """Opens a database, or takes the one that was kept under `key`. Any thread must be able to close it."""
    slot = _slot.get()
    opened = slot.take(key) if slot else None
    with opened.cleanup if opened else ExitStack() as cleanup:
        database = opened.database if opened else cleanup.enter_context(open_database())
        since = opened.since if opened else time.monotonic()
        yield database
        if slot and time.monotonic() - since < LIFE_SECONDS:
            slot.keep(_Opened(key, database, cleanup.pop_all(), since))
