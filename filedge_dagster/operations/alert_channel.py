"""Sends alerts to one Apprise address, with a deadline for each send."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from enum import Enum
from typing import Any, TypeVar

from filedge_dagster.audit.records import Alert
from filedge_dagster.operations.alert_text import AlertMessage, compose

T = TypeVar("T")

_LOGGERS_OF_ADDRESSES = ("apprise", "urllib3.connection", "urllib3.connectionpool")
"""These log addresses with their tokens, so they are muted during our calls."""
_muted = ContextVar("muted", default=False)


class SendOutcome(Enum):
    """The result of a send. Each value completes the sentence "The address …"."""

    SENT = "took it"
    REFUSED = "did not take it"
    TIMED_OUT = "did not answer in time"
    INVALID = "is not an address that Apprise knows"


class AlertChannel:
    """One address. It holds a token, so messages show only its `scheme`."""

    def __init__(self, address: str) -> None:
        import apprise

        for name in _LOGGERS_OF_ADDRESSES:
            logging.getLogger(name).addFilter(_is_audible)
        scheme = re.match(r"(\w+)://", address)
        self.scheme = scheme[1] if scheme else "?"
        self.key = address_key(address)
        self._service: Any = _call_muted(lambda: apprise.Apprise.instantiate(address))

    def compose(self, alerts: Sequence[Alert]) -> AlertMessage:
        """Returns the message for these alerts, within the service's limits."""
        if self._service is None:
            return AlertMessage("", "")
        return compose(alerts, self._service.title_maxlen, self._service.body_maxlen)

    def send(self, message: AlertMessage, deadline_seconds: float) -> SendOutcome:
        """Sends a message, and stops waiting at the deadline, however the service behaves."""
        import apprise

        if (service := self._service) is None:
            return SendOutcome.INVALID
        # Apprise's own 4 s would count a slow service's success as a failure, and the alert would repeat.
        service.socket_read_timeout = deadline_seconds + 10

        def notify() -> Any:
            return service.notify(
                title=message.title,
                body=message.body,
                notify_type=apprise.NotifyType.FAILURE,
                body_format=apprise.NotifyFormat.TEXT,
                overflow=apprise.OverflowMode.TRUNCATE,  # Escaping for HTML or Markdown can lengthen a body.
            )

        try:
            sent = in_background(lambda: _call_muted(notify)).result(deadline_seconds)
        except TimeoutError:
            return SendOutcome.TIMED_OUT
        return SendOutcome.SENT if sent else SendOutcome.REFUSED


def address_key(address: str) -> str:
    """Returns the digest that stands for an address in the audit."""
    return hashlib.sha256(address.encode()).hexdigest()[:8]


def in_background(function: Callable[[], T]) -> Future[T]:
    """Calls `function` in a daemon thread, which cannot delay the process's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:  # noqa: BLE001 - `Future.result` raises it.
            future.set_exception(error)

    threading.Thread(target=run, name="filedge-alerts", daemon=True).start()
    return future


def _call_muted(function: Callable[[], T]) -> T | None:
    """Calls Apprise with its logs muted. Returns None if it raises, since the error may quote the address."""
    context = copy_context()
    context.run(_muted.set, True)
    try:
        return context.run(function)
    except Exception:  # noqa: BLE001 - Each service's plugin has errors of its own.
        return None


def _is_audible(record: logging.LogRecord) -> bool:
    return not _muted.get()
