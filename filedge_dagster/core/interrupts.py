"""Makes SIGINT and SIGTERM unwind the stack as interrupts, never as ordinary errors."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

Handler = Callable[[int, FrameType | None], object]


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM. As a `KeyboardInterrupt`, it makes psycopg cancel a running query."""


@contextmanager
def raise_on_sigterm() -> Iterator[None]:
    """Raises `Terminated` at the first SIGTERM. Later ones are ignored, so that clean-up can finish."""
    received = False

    def handler(number: int, frame: FrameType | None) -> None:
        nonlocal received
        if not received:
            received = True
            raise Terminated

    with _handling(signal.SIGTERM, handler):
        yield


@contextmanager
def preserve_interrupts() -> Iterator[None]:
    """On leaving, raise what a signal handler raised in the block, even if a library caught it.

    DuckDB replaces that exception with a `RuntimeError` or an `InvalidInputException`, which looks like a
    file's fault. Use this inside any `try` whose `except` blames a file. It works under Dagster too.
    """
    raised: list[BaseException] = []

    def record(handler: Handler, number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)
            raise

    try:
        with ExitStack() as handlers:
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    handlers.enter_context(_handling(number, partial(record, handler)))
            yield
    finally:
        if raised:
            raise raised[0] from None


@contextmanager
def _handling(number: int, handler: Handler) -> Iterator[None]:
    """Installs a signal handler for the block. Only the main thread receives signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        if signal.getsignal(number) is handler:  # Dagster swaps handlers whenever a step yields.
            signal.signal(number, previous)
