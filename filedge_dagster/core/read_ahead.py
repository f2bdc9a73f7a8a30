"""Runs an iterator on a thread of its own, so that making the next items overlaps with using this one."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, TypeVar

T = TypeVar("T")


def read_ahead(
    items: Generator[T, None, None], size_of: Callable[[T], int], room: int
) -> Generator[T, None, None]:
    """Yields the items, while up to `room` bytes of later ones are made. An error comes after earlier items.

    Closing it waits for the thread, which closes `items`. What they read from is then free to be used again.
    """
    buffer = _Buffer(size_of, room)
    # As a daemon, it cannot keep the process alive if a traceback stops this generator from being closed.
    thread = threading.Thread(target=buffer.fill, args=[items], name="filedge-read-ahead", daemon=True)
    thread.start()
    try:
        yield from buffer.drain()
    finally:
        buffer.close()
        thread.join()


class _Buffer(Generic[T]):
    """A queue between two threads, bounded by the size of its items. `queue.Queue` can only count them."""

    def __init__(self, size_of: Callable[[T], int], room: int) -> None:
        self._size_of = size_of
        self._room = room
        self._items: deque[tuple[T, int]] = deque()
        self._changed = threading.Condition()
        self._is_closed = False
        self._error: BaseException | None = None

    def fill(self, items: Generator[T, None, None]) -> None:
        try:
            with closing(items):
                for item in items:
                    if not self._put(item):
                        break
        except BaseException as error:  # noqa: BLE001 - `drain` raises it.
            self._error = error
        self.close()

    def drain(self) -> Generator[T, None, None]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._is_closed)
                if not self._items:
                    break
                item, size = self._items.popleft()
                self._room += size
                self._changed.notify()
            yield item
        if self._error:
            raise self._error

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _put(self, item: T) -> bool:
        """Adds an item, and waits until there is room for another. Returns whether another is wanted."""
        size = self._size_of(item)
        with self._changed:
            self._items.append((item, size))
            self._room -= size
            self._changed.notify()
            self._changed.wait_for(lambda: self._room > 0 or self._is_closed)
            return not self._is_closed
