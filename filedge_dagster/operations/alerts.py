"""Sends the alerts that wait in the outbox. Each address has its own thread and its own back-off."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import partial

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.entries import entries_with_alerts
from filedge_dagster.audit.outbox import Backoff
from filedge_dagster.audit.records import Alert, now
from filedge_dagster.config.project import AlertRoute, Project
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.operations.alert_channel import AlertChannel, SendOutcome, address_key, in_background
from filedge_dagster.pipeline.exports import with_exports

log = logging.getLogger(__name__)

FLOOD = 10
"""More of an entry's alerts than this for one address become one digest."""
_RECORDING_SECONDS = 10
"""How long the last send's outcome may take to reach the audit."""


@dataclass(frozen=True)
class SendTiming:
    """Limits on the time that sending takes, in seconds."""

    deadline: float = 20
    """The longest that one send may take."""
    window: float = 60
    """No send starts later than this. The remaining alerts stay in the outbox."""
    first_pause: float = 60
    """The back-off of an address that keeps failing. It doubles, up to `longest_pause`."""
    longest_pause: float = 900


IN_A_RUN = SendTiming()
IN_A_TICK = SendTiming(window=5)
"""Dagster gives a sensor's tick 60 s."""


def drain(
    project: Project, audit: Audit, entries: Iterable[str] | None = None, timing: SendTiming = IN_A_RUN
) -> int:
    """Sends the waiting alerts of `entries`, by default all, and returns how many still wait.

    An alert leaves the outbox once every address has it. A crash between sending and recording repeats it.
    """
    with audit.connect() as connection:
        if not (having := entries_with_alerts(connection)):
            return 0
    entries = with_exports(project, audit, entries or project.entries)
    waiting = {name: _waiting(project, audit, name) for name in entries if name in having}
    names = [name for name, alerts in waiting.items() if alerts]
    due: dict[str, list[str]] = defaultdict(list)
    for name in names:
        with audit.reading(name) as session:
            for address in dict.fromkeys(address for _, lacking in waiting[name] for address in lacking):
                if not session.outbox.backoff(address_key(address)).is_active():
                    due[address].append(name)
    channels = {address: AlertChannel(address) for address in due}
    closes = time.monotonic() + timing.window
    senders = [_Sender(project, channel, timing, closes) for channel in channels.values()]
    threads = [in_background(partial(s.send_all, own)) for s, own in zip(senders, due.values(), strict=True)]
    for thread in wait(threads, timing.window + timing.deadline + _RECORDING_SECONDS).done:
        thread.result()
    return sum(_close_delivered(project, audit, name) for name in names)


def drain_or_warn(
    project: Project, audit: Audit, entries: Iterable[str], timing: SendTiming = IN_A_RUN
) -> None:
    """Calls `drain`. If the audit is unavailable, alerts the entries' addresses to that instead."""
    names = list(entries)
    try:
        drain(project, audit, names, timing)
    except FiledgeError as error:
        alert = Alert(0, ", ".join(names), error.code, "audit", error.detail, Provenance(), [])
        channels = [AlertChannel(address) for address in _addresses(project.alerts, names)]
        wait([in_background(partial(_send, channel, [alert], timing)) for channel in channels])


@dataclass(frozen=True)
class _Sender:
    """Sends alerts to one address until none is left, a send fails, or the time `closes` has come."""

    project: Project
    channel: AlertChannel
    timing: SendTiming
    closes: float

    def send_all(self, entries: Iterable[str]) -> None:
        # This thread may outlive its caller's connection.
        with Audit(self.project.audit_db_url) as audit:
            for entry in entries:
                with audit.lock(f"the alerts of {entry} for address {self.channel.key}"):
                    if not self._send_entry(audit, entry):
                        return

    def _send_entry(self, audit: Audit, entry: str) -> bool:
        """Sends one entry's alerts, and returns whether the address took them all."""
        key = self.channel.key
        alerts = [a for a, to in _waiting(self.project, audit, entry) if key in map(address_key, to)]
        with audit.reading(entry) as session:
            backoff = session.outbox.backoff(key)
        # In a digest, no alert is stuck behind one that keeps failing.
        as_digest = alerts and (len(alerts) > FLOOD or backoff.retry_at)
        for batch in [alerts] if as_digest else [[alert] for alert in alerts]:
            if backoff.is_active() or time.monotonic() >= self.closes:
                return False
            outcome = _send(self.channel, batch, self.timing)
            with audit.writing(entry) as session:
                if outcome is not SendOutcome.SENT:
                    session.outbox.save_backoff(key, self._after_failure(backoff, outcome))
                    return False
                session.outbox.mark_reached(batch, key)
            backoff = Backoff()
        return True

    def _after_failure(self, before: Backoff, outcome: SendOutcome) -> Backoff:
        """Returns the next back-off. A first refusal costs little time, so the next drain may try again."""
        if not before.failures and outcome is not SendOutcome.TIMED_OUT:
            return Backoff(failures=1)
        doublings = min(max(before.failures - 1, 0), 20)
        pause = min(self.timing.first_pause * 2**doublings, self.timing.longest_pause)
        return Backoff(before.failures + 1, now() + timedelta(seconds=pause))


def _send(channel: AlertChannel, alerts: Sequence[Alert], timing: SendTiming) -> SendOutcome:
    outcome = channel.send(channel.compose(alerts), timing.deadline)
    if outcome is not SendOutcome.SENT:
        log.warning("An alert stays in the outbox: the %s:// address %s", channel.scheme, outcome.value)
    return outcome


def _waiting(project: Project, audit: Audit, entry: str) -> list[tuple[Alert, list[str]]]:
    """Returns an entry's unsent alerts, each with the addresses that still lack it."""
    with audit.reading(entry) as session:
        alerts = session.outbox.unsent()
        known = ["/".join(source) for source in session.sightings.sources()] if alerts else []
    found = []
    for alert in alerts:
        sources = [alert.owner.source] if alert.owner.source else known
        addresses = _addresses(project.alerts, [entry, project.owner_of(entry), *sources])
        found.append((alert, [address for address in addresses if address_key(address) not in alert.reached]))
    return found


def _close_delivered(project: Project, audit: Audit, entry: str) -> int:
    """Takes the alerts that every address has out of the outbox, and returns how many remain."""
    waiting = _waiting(project, audit, entry)
    if delivered := [alert for alert, lacking in waiting if not lacking]:
        with audit.writing(entry) as session:
            session.outbox.mark_sent(delivered)
    return len(waiting) - len(delivered)


def _addresses(routes: Sequence[AlertRoute], names: Sequence[str]) -> list[str]:
    """Returns the addresses of the routes that match any of these entries or sources."""
    chosen = (
        route
        for route in routes
        if not route.sources or any(fnmatchcase(name, glob) for name in names for glob in route.sources)
    )
    return list(dict.fromkeys(address for route in chosen for address in route.to))
