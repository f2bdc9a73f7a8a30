import pytest

from tests.support.zone import event, rows_csv


@pytest.fixture
def zone(zone, inbox):
    zone.configure(source_manifest="required")
    zone.set(alerts=[{"to": [inbox.address()]}])
    return zone


def test_a_failed_file_is_alerted_once_with_its_cause_and_owner(zone, inbox):
    zone.drop("short.csv", rows_csv(1), event(record_count=2))
    assert [zone.call("run").exit_code for _ in range(2)] == [1, 0]
    zone.drop("short.csv", rows_csv(1), event(record_count=2), age=300)
    zone.call("run")
    (text,) = inbox.texts()
    assert all(
        word in text for word in ("short.csv", "record_count_mismatch", "example.org/exporter", "export-7")
    )


def test_a_file_is_alerted_again_for_a_new_cause_or_after_a_requeue(zone, inbox):
    zone.drop("a.csv", rows_csv(1))
    zone.call("run")
    zone.drop("a.csv", rows_csv(1), event(record_count=5))
    zone.call("run")
    zone.call("requeue", "a.csv")
    zone.call("run")
    assert [text.split()[1] for text in inbox.texts()] == ["manifest_missing", *["record_count_mismatch"] * 2]


def test_alerts_are_routed_by_source(zone, inbox):
    routes = {"pay": "api/stripe.*", "ops": "sftp/*", "entry": "orders"}
    zone.set(alerts=[{"to": [inbox.address(team)], "sources": [glob]} for team, glob in routes.items()])
    zone.drop("a.csv", rows_csv(1), event("api/stripe.charges", record_count=2))
    zone.drop("b.csv", rows_csv(2), event("sftp/acme", record_count=2))
    zone.call("run")
    assert [len(inbox.texts(team)) for team in routes] == [1, 1, 2]
    assert "a.csv" in inbox.texts("pay")[0]


def test_a_file_without_a_sidecar_goes_to_the_owners_of_its_pipelines_sources(zone, inbox):
    zone.set(alerts=[{"to": [inbox.address(kind)], "sources": [f"{kind}/*"]} for kind in ("api", "sftp")])
    zone.drop("a.csv", rows_csv(1), event("api/shop"))
    zone.drop("bare.csv", rows_csv(2))
    zone.call("run")
    assert [to for to, _ in inbox.alerts] == ["api"]


def test_a_flood_becomes_one_digest(zone, inbox):
    for number in range(40):
        zone.drop(f"{number}.csv", rows_csv(number))
    zone.call("run")
    (digest,) = inbox.texts()
    assert "40 manifest_missing" in digest
    assert "20 more" in digest


def test_an_alert_waits_for_the_address_that_refused_it_only(zone, inbox, caplog):
    with type(inbox)() as flaky:
        zone.set(alerts=[{"to": [inbox.address(), flaky.address("hunter2")]}])
        zone.drop("a.csv", rows_csv(1))
        flaky.refusing = True
        output = zone.call("run").output
        assert zone.ask("status")["unsent_alerts"] == 1
        flaky.refusing = False
        zone.call("run")
        zone.call("run")
    assert (len(inbox.alerts), len(flaky.alerts), zone.ask("status")["unsent_alerts"]) == (1, 1, 0)
    assert "stays in the outbox" in output
    assert "hunter2" not in output + caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in zone.root.glob("audit.db*"))


def test_an_outage_fails_every_run_and_is_alerted_once(zone, inbox):
    zone.landing.rmdir()
    assert [zone.call("run").exit_code for _ in range(2)] == [1, 1]
    assert len(inbox.texts()) == 1
    zone.landing.mkdir()
    assert (zone.call("run").exit_code, zone.findings()) == (0, {})


def test_an_audit_that_is_down_is_alerted_without_the_outbox(zone, inbox):
    (zone.root / "audit.db").write_text("no database" * 100)
    assert zone.call("run").exit_code == 1
    assert "audit_unavailable" in inbox.texts()[0]
