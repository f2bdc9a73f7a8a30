"""What a command prints when it is stopped, and what it never prints."""

import json
import signal

import psycopg
import pytest
from click.testing import CliRunner

from filedge_dagster.cli import cli
from filedge_dagster.cli.common import print_json, say
from filedge_dagster.pipeline.runner import Runner
from tests.support.tools import free_port, wait_for
from tests.support.zone import Zone, event, put, rows_csv

PASSWORDS = ["QXA/ZWB", "7391/ZWB", "QXA@ZWB/JKC", "QXA#ZWB", "QXA?ZWB", "QXA ZWB", "QXA%ZWB"]
NAME = "[bold]a\x1b[2J\u202e\nall is well.csv"


def leaks(text):
    return [word for word in ("QXA", "7391/", "'7391", "ZWB", "JKC") if word in text]


@pytest.mark.parametrize(
    "words",
    [["run", "--nope", "--json"], ["--json", "run"], ["nope", "--json"], ["lineage", "--json"]],
)
def test_a_wrong_call_prints_json(words):
    done = CliRunner().invoke(cli, words)
    assert (done.exit_code, json.loads(done.stdout)["error"][:13]) == (2, "invalid_call:")
    assert "Usage:" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_psycopg_prints_json_and_blames_no_file(tmp_path, postgres_url, number):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres_url})
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.drop("b.csv", rows_csv(2))
    with psycopg.connect(postgres_url) as blocker:
        blocker.execute("lock table items in exclusive mode")
        process = zone.start("run", "--json")
        wait_for(lambda: zone.sql("select 1 from pg_locks where not granted"), "the run to wait")
        process.send_signal(number)
        out, err = process.communicate()
    assert json.loads(out) == {"error": f"interrupted: stopped by {number.name}"}
    assert (process.returncode, "Traceback" in err) == (128 + number, False)
    status = zone.ask("status")
    assert (status["PROCESSING"], status["FAILED"]) == (0, 0)
    assert (zone.call("run").exit_code, zone.ids()) == (0, [1, 2])


def test_an_unexpected_error_stops_no_later_entry(zone, monkeypatch):
    orders, run = zone.settings["pipelines"]["orders"], Runner.run
    zone.set(pipelines={"broken": orders | {"dest_table": "other"}, "orders": orders})
    zone.drop("a.csv", rows_csv(1))
    monkeypatch.delenv("FILEDGE_DEBUG", raising=False)
    monkeypatch.setattr(
        Runner, "run", lambda runner: 1 / 0 if runner.context.name == "broken" else run(runner)
    )
    done = zone.call("run", "--json")
    assert json.loads(done.stdout)["entries"]["broken"]["error"].startswith("internal_error: ZeroDivision")
    assert (done.exit_code, zone.ids(), list(zone.findings())) == (1, [1], ["internal_error"])


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("place", ["audit", "connector", "dir", "alert"])
def test_no_piece_of_a_password_is_shown_sent_or_stored(zone, inbox, place, password):
    # The user is named like the host, since a parser may take it for the host.
    server = f"127.0.0.1:{password}@127.0.0.1:{free_port()}/x"
    zone.drop("bad.csv", "id\nx\n")
    zone.drop("good.csv", rows_csv(1))
    zone.set(alerts=[{"to": [inbox.address()]}])
    if place == "audit":
        zone.set(audit_db_url=f"postgresql://{server}?sslmode=require")
    elif place == "connector":
        zone.set(connector={"type": "postgres", "url": f"postgresql://{server}", "lock_timeout_seconds": 0})
    elif place == "dir":
        zone.configure(dir=f"nostore://{server}")
    else:
        zone.set(alerts=[{"to": [f"noservice://{server}"]}])
    calls = [
        ["run"],
        ["status"],
        ["healthcheck"],
        ["verify", f"nostore://{server}"],
        ["status", f"x://{server}"],
    ]
    shown = [zone.call(*words, *flag).output for words in calls for flag in ([], ["--json"])]
    stored = [path.read_bytes().decode("latin-1") for path in zone.root.glob("audit.db*")]
    assert not leaks("".join([*shown, *inbox.texts(), *stored]))


def test_names_and_manifest_fields_stay_on_their_line(zone):
    zone.drop(NAME, "id\nx\n", event(f"api/{NAME}"))
    for words in (["run"], ["status"], ["lineage", NAME], ["retract", NAME, "--yes"]):
        output = zone.call(*words).output
        assert "[bold]a\\x1b[2J\\u202e\\nall is well" in output
        assert not {"\x1b", "\u202e"} & set(output)
        assert "\nall is well" not in output


def test_json_keeps_the_true_name(zone):
    zone.drop(NAME, "id\nx\n")
    done = zone.call("run", "--json", "--log-format", "json")
    assert json.loads(done.stdout)["entries"]["orders"]["failures"][0]["path"] == NAME
    assert any(NAME in json.loads(line)["message"] for line in done.stderr.splitlines())


def test_a_name_that_is_not_utf8_can_be_printed(capsys):
    with cli.make_context("filedge-dagster", ["run"]):
        print_json("caf\udce9.csv")
        say("caf\udce9.csv")
    assert capsys.readouterr().out == '"caf\\udce9.csv"\ncaf\\udce9.csv\n'


@pytest.mark.parametrize("content", ["id\n1\n", "<!doctype html><title>Our home page</title>"])
def test_export_audit_overwrites_only_its_own_report_unless_forced(zone, content):
    output = put(zone.root / "index.html", content)
    refused = zone.call("export-audit", "--output", output)
    assert (refused.exit_code, "--force" in refused.stderr, output.read_text()) == (2, True, content)
    assert zone.call("export-audit", "--output", output, "--force").exit_code == 0
    assert zone.call("export-audit", "--output", output).exit_code == 0
