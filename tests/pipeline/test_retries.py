"""What is tried again, and when."""

import errno

from filedge_dagster.storage.content import Contents
from tests.support.zone import COLUMNS, event, put, rows_csv


def break_reading(monkeypatch):
    def read(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Contents, "read", read)


def test_a_wrong_file_fails_once_and_loads_when_the_config_fits_it(zone):
    zone.drop("a.csv", rows_csv("A1"))
    assert zone.run().failed == 1
    again = zone.run()
    assert (again.problems, again.skipped, zone.ask("lineage", "a.csv")["attempt_count"]) == ([], 1, 1)
    zone.configure(columns=[{"source": "id", "type": "string"}])
    assert (zone.run().retried, zone.ids()) == (1, ["A1"])


def test_other_failures_are_tried_up_to_the_cap_and_alerted_once(zone, inbox, monkeypatch):
    zone.set(alerts=[{"to": [inbox.address()]}])
    zone.drop("a.csv", rows_csv(1))
    break_reading(monkeypatch)
    runs = [(zone.call("run").exit_code, bool(zone.pending_work())) for _ in range(4)]
    assert runs == [(1, True), (1, True), (1, False), (0, False)]
    assert ["Input/output error" in text for text in inbox.texts()] == [True]
    monkeypatch.undo()
    assert zone.call("requeue", "a.csv").exit_code == 0
    assert (zone.run().problems, zone.ids()) == ([], [1])


def test_a_files_own_failures_do_not_count_against_the_cap(zone, monkeypatch):
    zone.configure(source_manifest="required", retry_cap=2)
    for count in (5, 6):
        zone.drop("a.csv", rows_csv(1), event(record_count=count))
        assert zone.run().failed == 1
    put(zone.landing / "a.csv.manifest.json", event())
    break_reading(monkeypatch)
    assert zone.run().failed == 1
    monkeypatch.undo()
    assert zone.run().committed == 1


def test_a_failure_stands_only_while_its_file_is_there(zone):
    zone.drop("a.csv", rows_csv("oops"))
    zone.run()
    assert zone.call("status", "--check").exit_code == 1
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    assert (zone.call("status", "--check").exit_code, zone.ask("status")["FAILED"]) == (0, 1)


def test_a_new_optional_column_is_added_and_any_other_change_blames_no_file(any_zone):
    any_zone.drop("a.csv", rows_csv(1))
    any_zone.run()
    any_zone.configure(columns=[{"source": "id", "type": "date"}, COLUMNS[1]])
    any_zone.drop("b.csv", "id,name,age\n2,b,30\n")
    stopped = any_zone.run()
    assert (stopped.error.code, stopped.failed) == ("schema_mismatch", 0)
    any_zone.configure(columns=[*COLUMNS, {"source": "age", "type": "integer", "required": False}])
    assert (any_zone.run().problems, any_zone.rows("id, age")) == ([], [(1, None), (2, 30)])
