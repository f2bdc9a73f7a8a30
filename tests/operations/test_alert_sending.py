"""Alerts to services that are slow, hang or refuse."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Notice
from filedge_dagster.core.findings import Finding
from filedge_dagster.operations.alert_channel import AlertChannel, SendOutcome
from filedge_dagster.operations.alert_text import AlertMessage
from filedge_dagster.operations.alerts import SendTiming, drain
from tests.support.inbox import Inbox

DAY = 86_400
PATIENT = SendTiming(deadline=DAY, window=DAY, first_pause=DAY, longest_pause=DAY)
HASTY = SendTiming(deadline=0.05, window=DAY, first_pause=DAY, longest_pause=DAY)


@pytest.fixture(params=["sqlite", "postgres"])
def zone(zone, inbox, request):
    """A project with the entries `orders` and `refunds`."""
    if request.param == "postgres":
        zone.set(audit_db_url=request.getfixturevalue("postgres_url"))
    orders = zone.settings["pipelines"]["orders"]
    zone.set(pipelines={"orders": orders, "refunds": orders | {"dest_table": "refunds"}})
    zone.set(alerts=[{"to": [inbox.address()]}])
    return zone


def queue(zone, *paths, entry="orders"):
    with Audit(load_project(zone.file).audit_db_url) as audit, audit.writing(entry) as session:
        session.outbox.add([Notice(Finding.error("bad", path, "is bad"), path) for path in paths])


def send(zone, timing=PATIENT, entries=None):
    project = load_project(zone.file)
    with Audit(project.audit_db_url) as audit:
        return drain(project, audit, entries, timing)


def test_a_slow_service_gets_each_alert_once(zone, inbox, monkeypatch):
    monkeypatch.setattr("apprise.URLBase.socket_read_timeout", 0.001)
    inbox.before_answering = lambda request: inbox.closed.wait(0.05)
    queue(zone, "a.csv", "b.csv", "c.csv")
    assert [send(zone), send(zone)] == [0, 0]
    assert [sum(f"{name}.csv" in text for text in inbox.texts()) for name in "abc"] == [1, 1, 1]


@pytest.mark.parametrize("misbehave", [Inbox.hang, Inbox.trickle])
def test_a_send_ends_at_its_deadline_and_then_every_entry_leaves_the_address_alone(zone, inbox, misbehave):
    misbehave(inbox)
    queue(zone, "a.csv", "b.csv")
    assert send(zone, HASTY) == 2
    inbox.received.wait()
    queue(zone, "c.csv", entry="refunds")
    assert (send(zone), len(inbox.requests)) == (3, 1)


def test_after_its_back_off_an_address_gets_all_that_waited_in_one_message(zone, inbox):
    no_pause = SendTiming(deadline=DAY, window=DAY, first_pause=0)
    queue(zone, "a.csv", "b.csv")
    inbox.refusing = True
    assert [send(zone, no_pause) for _ in range(2)] == [2, 2]
    inbox.refusing = False
    assert send(zone, no_pause) == 0
    queue(zone, "c.csv", "d.csv")
    assert send(zone) == 0
    assert [text.count(": is bad") for text in inbox.texts()] == [2, 1, 1]


def test_an_address_that_keeps_refusing_is_tried_twice_before_its_back_off(zone, inbox):
    queue(zone, "a.csv")
    inbox.refusing = True
    assert ([send(zone) for _ in range(4)], len(inbox.requests)) == ([1] * 4, 2)


def test_a_stalled_address_delays_no_other(zone, inbox):
    with Inbox() as stalled:
        stalled.before_answering = lambda request: inbox.received.wait()
        zone.set(alerts=[{"to": [stalled.address(), "nonsense", inbox.address()]}])
        queue(zone, "a.csv")
        assert send(zone) == 1
        zone.set(alerts=[{"to": [stalled.address(), inbox.address()]}])
        assert (send(zone), len(stalled.alerts), len(inbox.alerts)) == (0, 1, 1)


def test_no_entry_waits_for_anothers_alerts(zone, inbox):
    release = threading.Event()
    inbox.before_answering = lambda request: "a.csv" in inbox.texts()[-1] and release.wait()
    queue(zone, "a.csv")
    queue(zone, "b.csv", entry="refunds")
    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(send, zone, entries=["orders"])
        inbox.received.wait()
        assert (send(zone, entries=["refunds"]), stalled.done()) == (0, False)
        release.set()
    assert (stalled.result(), len(inbox.alerts)) == (0, 2)


def test_no_send_starts_after_the_window(zone, inbox):
    queue(zone, "a.csv")
    assert (send(zone, SendTiming(window=0)), inbox.alerts) == (1, [])
    assert send(zone) == 0


def test_no_library_logs_an_address(inbox, caplog):
    caplog.set_level(logging.DEBUG)
    assert AlertChannel(inbox.address("hunter2")).send(AlertMessage("title", "body"), DAY) is SendOutcome.SENT
    malformed = AlertChannel("hunter2/x?to=json://127.0.0.1")
    assert (malformed.scheme, malformed.send(AlertMessage("title", "body"), DAY)) == (
        "?",
        SendOutcome.INVALID,
    )
    assert "hunter2" not in caplog.text
