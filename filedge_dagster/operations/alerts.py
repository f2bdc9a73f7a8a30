"""Drains the outbox through Apprise."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Alert
from filedge_dagster.config.project import AlertRoute, Project
from filedge_dagster.core.errors import FiledgeError

log = logging.getLogger(__name__)

FLOOD = 10
"""More alerts than this for one address become one digest."""
DIGEST_LINES = 20


def drain(project: Project, audit: Audit) -> int:
    """Send the alerts that wait for this project's entries, and return how many still do.

    An alert leaves the outbox once every address has it. A death between sending and recording repeats it.
    """
    if not _waiting(project, audit):
        return 0
    with audit.lock("the alert outbox"):
        alerts = _waiting(project, audit)
        addresses = {alert.id: _addresses(project.alerts, alert, sources) for alert, sources in alerts}
        due = defaultdict(list)
        for alert, _ in alerts:
            for address in addresses[alert.id]:
                if _digest(address) not in alert.reached:
                    due[address].append(alert)
        for address, batch in due.items():
            for part in [batch] if len(batch) > FLOOD else [[alert] for alert in batch]:
                if not _send(address, *_compose(part)):
                    break
                for alert in part:
                    alert.reached.append(_digest(address))
                for entry, own in _by_entry(part):
                    with audit.writing(entry) as books:
                        books.outbox.save_reached(own)
        done = [alert for alert, _ in alerts if {*map(_digest, addresses[alert.id])} <= {*alert.reached}]
        for entry, own in _by_entry(done):
            with audit.writing(entry) as books:
                books.outbox.mark_sent(own)
    return len(alerts) - len(done)


def drain_or_warn(project: Project, audit: Audit, entries: Iterable[str]) -> None:
    """As `drain`. If the outbox itself is out of reach, that is what `entries`' owners are told."""
    try:
        drain(project, audit)
    except FiledgeError as error:
        names = list(entries)
        routes = [route for route in project.alerts if not route.sources or _matches(route, names)]
        for address in {address for route in routes for address in route.to}:
            _send(address, f"{', '.join(names)}: {error.code}", str(error))


def _waiting(project: Project, audit: Audit) -> list[tuple[Alert, list[str]]]:
    """Each alert with the sources that it may be about: all of its entry's, if it names none."""
    found = []
    for name in project.entries:
        with audit.reading(name) as books:
            if alerts := books.outbox.unsent():
                known = ["/".join(source) for source in books.sightings.sources()]
                found += [(alert, [alert.owner.source] if alert.owner.source else known) for alert in alerts]
    return found


def _addresses(routes: Sequence[AlertRoute], alert: Alert, sources: list[str]) -> list[str]:
    chosen = (route for route in routes if not route.sources or _matches(route, [alert.pipeline, *sources]))
    return list(dict.fromkeys(address for route in chosen for address in route.to))


def _matches(route: AlertRoute, names: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in route.sources)


def _by_entry(alerts: Iterable[Alert]) -> Iterable[tuple[str, list[Alert]]]:
    grouped = defaultdict(list)
    for alert in alerts:
        grouped[alert.pipeline].append(alert)
    return grouped.items()


def _digest(address: str) -> str:
    """Addresses hold tokens, so the audit has only this."""
    return hashlib.sha256(address.encode()).hexdigest()[:8]


def _compose(alerts: Sequence[Alert]) -> tuple[str, str]:
    if len(alerts) == 1:
        (alert,) = alerts
        return f"{alert.pipeline}: {alert.code} in {alert.path.rpartition('/')[2]}", _describe(alert)
    counts = ", ".join(f"{n} {code}" for code, n in Counter(alert.code for alert in alerts).most_common())
    entries = ", ".join(dict.fromkeys(alert.pipeline for alert in alerts))
    lines = [_describe(alert).replace("\n", "; ")[:400] for alert in alerts[:DIGEST_LINES]]
    if len(alerts) > DIGEST_LINES:
        lines.append(f"… and {len(alerts) - DIGEST_LINES} more. See `filedge-dagster status`.")
    return f"{entries}: {len(alerts)} alerts", "\n".join([counts, *lines])


def _describe(alert: Alert) -> str:
    owner = alert.owner
    facts = {"Source": owner.source, "Producer": owner.producer, "Producer's run": owner.external_run_id}
    lines = [f"{alert.code}: {alert.path}: {alert.message[:2000]}"]
    return "\n".join(lines + [f"{label}: {value[:300]}" for label, value in facts.items() if value])


def _send(address: str, title: str, body: str) -> bool:
    import apprise

    with _silenced("apprise"):
        sender = apprise.Apprise()
        valid = sender.add(address)
        sent = valid and sender.notify(body, title, apprise.NotifyType.FAILURE, apprise.NotifyFormat.TEXT)
    if not sent:
        cause = "did not take it" if valid else "is not an address that Apprise knows"
        scheme = address.partition("://")[0] if "://" in address else "?"
        log.warning("An alert stays in the outbox: the %s:// address %s", scheme, cause)
    return bool(sent)


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    """Apprise logs addresses, tokens and all."""
    logger = logging.getLogger(name)
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was
