import signal

import dagster as dg
import pytest

from filedge_dagster.destinations.sql.load import SqlLoad
from tests.core.test_interrupts import interrupt_duckdb
from tests.support.deployment import checks, definitions, materialize
from tests.support.zone import event, rows_csv

NAME = "[Fix it](x)\x1b[2J\u202e\nall is well.csv"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def test_a_name_stays_text_in_failures_descriptions_and_metadata(zone, instance):
    zone.drop("good.csv", rows_csv(1))
    zone.drop(NAME, "id\nx\n", event(f"api/{NAME}"))
    zone.drop("other.csv", "id\ny\n")
    result = materialize(definitions(zone), instance)
    (failed,) = result.get_step_failure_events()
    failure = failed.step_failure_data.user_failure_data.description
    assert (len(failure.splitlines()), "\\x1b[2J\\u202e\\nall is well" in failure) == (2, True)
    assert "[Fix it](x)" not in checks(result)["deliveries"].description
    assert "[Fix it](x)" not in checks(result)["last_run"].description
    # In JSON, the real characters are `\u001b` and `\n`, and our escapes have two backslashes.
    stored = "".join(map(dg.serialize_value, instance.all_logs(result.run_id))).replace("\\\\", "")
    assert not [text for text in ("\\u001b", "\\u202e", "\\nall is well") if text in stored]


def test_a_malformed_password_in_dir_reaches_no_definition_or_event(zone, instance):
    zone.configure(dir="nostore://127.0.0.1:QXA/ZWB JKC@127.0.0.1/in")
    defs = definitions(zone)
    result = materialize(defs, instance)
    shown = repr(instance.all_logs(result.run_id)) + repr(defs.resolve_all_asset_specs())
    assert "Percent-encode" in shown
    assert not [word for word in ("QXA", "ZWB", "JKC") if word in shown]


def test_sigterm_inside_duckdb_fails_the_step_and_blames_no_file(zone, instance, monkeypatch):
    zone.drop("a.csv", rows_csv(1))
    with monkeypatch.context() as patch:
        patch.setattr(SqlLoad, "stage", lambda *_, **__: interrupt_duckdb(signal.SIGTERM))
        result = materialize(definitions(zone), instance)
    (failed,) = result.get_step_failure_events()
    assert failed.step_failure_data.error.cls_name == "DagsterExecutionInterruptedError"
    status = zone.ask("status")
    assert (status["PENDING"], status["FAILED"], status["findings"]) == (1, 0, [])
