import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import COMMANDS, cli
from tests.support.zone import BIN, COLUMNS, event, put, rows_csv


def call(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert "Usage:" in call(name, "--help").stdout


def test_a_run_never_imports_dagster(zone):
    zone.drop("a.csv", rows_csv(1), event())
    script = (
        "import sys, filedge_dagster.cli as c; c.cli(['run'], standalone_mode=False); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=zone.root, capture_output=True, text=True, check=True
    )
    assert zone.ids() == [1]
    assert not {"dagster", "alembic", "apprise"} & set(done.stdout.split())


def test_run_prints_filedges_keys_and_nothing_else_on_stdout(zone):
    for name, content in {"a.csv": rows_csv(1, 2), "copy.csv": rows_csv(1, 2), "bad.csv": "id\nx\n"}.items():
        zone.drop(name, content)
    done = zone.call("run", "--json", "--log-format", "json")
    counts = {
        "files_scanned": 3,
        "new_files": 2,
        "committed": 1,
        "failed": 1,
        "rows_committed": 2,
        "duplicates": 1,
    }
    assert counts.items() <= json.loads(done.stdout).items()
    assert done.exit_code == 1
    assert "bad.csv" in done.stderr
    assert zone.ask("run")["skipped"] == 1


def test_a_terminal_gets_a_progress_bar(zone):
    zone.drop("a.csv", rows_csv(1))
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [BIN / "filedge-dagster", "run"], cwd=zone.root, stderr=terminal, env=environment, check=True
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # A terminal's end is an error.
        while block := os.read(screen, 1 << 16):
            shown += block
    assert b"orders: Loading" in shown


def test_file_names_cannot_drive_the_terminal(zone):
    zone.drop("\x1b[2Jbad.csv", "id\nx\n")
    output = CliRunner().invoke(cli, ["run", "--project", str(zone.file)], color=True).output
    assert "\\x1b[2Jbad.csv" in output
    assert "\x1b[2J" not in output


def test_status_check_fails_only_while_a_failure_stands(zone):
    zone.drop("a.csv", "id\nx\n")
    zone.run()
    assert (zone.call("status").exit_code, zone.call("status", "--check").exit_code) == (0, 1)
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    assert zone.call("status", "--check").exit_code == 0
    assert zone.ask("status")["FAILED"] == 1


def test_asking_creates_no_audit(zone):
    assert zone.ask("status")["COMMITTED"] == 0
    assert zone.call("lineage", "a.csv").exit_code == 1
    assert zone.ask("healthcheck")["healthy"]
    assert sorted(path.name for path in zone.root.iterdir()) == ["filedge.yaml", "landing"]


def test_lineage_by_name_path_and_start_of_hash(zone):
    zone.configure(file_pattern="**/*")
    zone.drop("x/a.csv", rows_csv(1), event("api/x"))
    zone.drop("y/a.csv", rows_csv(2), event("api/y"))
    zone.run()
    ambiguous, record = zone.call("lineage", "a.csv"), zone.ask("lineage", "y/a.csv")
    assert (ambiguous.exit_code, record["source_manifest"]["source_name"]) == (2, "y")
    assert record["content_hash"] in ambiguous.stderr
    assert zone.ask("lineage", record["content_hash"][:10].upper())["path"] == "y/a.csv"
    assert json.loads(record["manifest_payload"]) == event("api/y")
    assert "committed" in zone.call("lineage", str(zone.landing / "y/a.csv")).stdout


def test_requeue_in_bulk_needs_confirming(zone):
    zone.drop("bad.csv", "id\nx\n")
    zone.drop("good.csv", rows_csv(1))
    zone.run()
    assert zone.call("requeue", "good.csv").exit_code == 1
    assert zone.call("requeue", "--all-terminal-failed").exit_code == 1
    assert "bad.csv" in zone.call("requeue", "--all-terminal-failed", "--dry-run").stdout
    assert zone.ask("status")["PENDING"] == 0
    assert zone.call("requeue", "--all-terminal-failed", "--yes", "--retry-cap", "3").exit_code == 0
    assert zone.ask("status")["PENDING"] == 1


def test_healthcheck_names_what_is_down(zone, postgres):
    zone.set(connector={"type": "postgres", "url": postgres.url("absent")})
    done = zone.call("healthcheck", "--json")
    checks = {check["name"]: check["ok"] for check in json.loads(done.stdout)["checks"]}
    assert (done.exit_code, checks) == (1, {"audit_db": True, "destination": False, "landing": True})
    assert "s3cret" not in done.output


def test_filedges_flags_and_variable(zone, monkeypatch):
    monkeypatch.chdir(zone.root)
    monkeypatch.setenv("FILEDGE_AUDIT_DB_URL", "sqlite:///theirs.db")
    zone.file.unlink()
    config = {"format": "csv", "dest_table": "items", "columns": COLUMNS, "connector": zone.connector}
    put(zone.root / "configs/pipeline.yaml", yaml.safe_dump(config))
    zone.drop("a.csv", rows_csv(1))
    assert (
        call("run", "--dir", "landing", "--config", "configs/pipeline.yaml", "--no-progress").exit_code == 0
    )
    assert call("reload", "a.csv", "--config", "configs/pipeline.yaml").exit_code == 0
    assert json.loads(call("lineage", "a.csv", "--json").stdout)["pipeline"] == "items"
    assert zone.ids() == [1]


@pytest.mark.parametrize(
    "words",
    [
        ["run"],
        ["run", "--project", "absent.yaml"],
        ["run", "--dir", "x"],
        ["status", "--audit-db-url", "x"],
        ["nope"],
    ],
)
def test_a_wrong_call_exits_2(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    assert call(*words).exit_code == 2


def test_an_unknown_entry_gets_the_nearest_name(zone):
    done = zone.call("run", "ordres")
    assert (done.exit_code, "Did you mean 'orders'" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "words", [["retract", "no.csv", "--yes"], ["requeue", "no.csv"], ["acknowledge", "9", "--reason", "x"]]
)
def test_json_is_printed_for_an_error_too(zone, words):
    assert zone.ask(*words)["error"].startswith("not_found")


def test_a_renamed_entry_does_not_keep_status_red(zone):
    zone.drop("bad.csv", "id\nx\n")
    zone.run()
    zone.set(pipelines={"renamed": zone.settings["pipelines"]["orders"]})
    assert zone.call("status", "--check").exit_code == 0
    assert zone.call("status", "--check", "--audit-db-url", f"sqlite:///{zone.root}/audit.db").exit_code == 1


def test_verify_counts_records_as_the_pipeline_does(zone):
    zone.configure(file_pattern="*.csv", header_row=2)
    zone.drop("a.csv", "Report,2026\n" + rows_csv(1, 2), event(record_count=2))
    zone.drop("README", "Not data.")
    assert zone.ask("verify", zone.landing)["findings"] == []


def test_reconcile_goes_on_past_a_destination_that_is_down(zone):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.sql("delete from items")
    orders = zone.settings["pipelines"]["orders"]
    broken = {"type": "duckdb", "path": str(put(zone.root / "broken.duckdb", "no database" * 1000))}
    zone.set(pipelines={"broken": orders | {"connector": broken}, "orders": orders})
    codes = [finding["code"] for finding in zone.ask("reconcile")["findings"]]
    assert codes == ["destination_unavailable", "destination_rows_mismatch"]


def test_a_failed_reload_leaves_a_retraction_in_place(zone):
    zone.drop("bad.csv", "id\nx\n")
    zone.run()
    zone.call("retract", "bad.csv", "--yes")
    assert zone.call("reload", "bad.csv").exit_code == 1
    assert zone.ask("lineage", "bad.csv")["disposition"] == "retracted"
