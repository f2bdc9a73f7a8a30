"""SIGKILL at every step, and at random moments. `benchmarks/crashes.py` is the long version."""

import random
import time

import pytest

from tests.support.crash import STEPS, command, fork, kill_after, kill_at, was_killed
from tests.support.crash_waves import MODES, Waves
from tests.support.zone import rows_csv

ROUNDS = [
    {"listed": 1, "hashed": 2, "registering": 1, "registered": 1, "recovered": 1, "claimed": 1, "marked": 1},
    {"read": 2, "written": 2, "committed": 1},
    {"committed": 3},
    {"recording": 2},
    {"recorded": 1},
    {"failing": 1, "concluding": 1, "alerting": 1, "alerted": 1},
]
"""For each wave, the step at which each run in turn is killed, and which time it ends that step."""


@pytest.mark.parametrize("mode", MODES)
def test_a_kill_at_every_step(any_zone, inbox, mode):
    assert {step for kills in ROUNDS for step in kills} == set(STEPS)
    waves = Waves(any_zone, mode, inbox)
    for kills in ROUNDS:
        waves.land()
        for step, nth in kills.items():
            # A wave of snapshots has one transaction with rows.
            assert kill_at(any_zone, step, 1 if mode == "truncate" else nth), step
        waves.check_whole()
        waves.finish(alerts=[2] if "alerted" in kills else [1])


@pytest.mark.parametrize("mode", MODES)
def test_kills_at_random_moments(any_zone, inbox, mode):
    waves, chance = Waves(any_zone, mode, inbox), random.Random(mode + any_zone.connector["type"])
    waves.land()
    process, started = fork(command, any_zone.file, ["run"]), time.monotonic()
    assert not was_killed(process)
    seconds, kills = time.monotonic() - started, 0
    while kills < 2:
        waves.land()
        kills += sum(kill_after(any_zone, chance.uniform(0, seconds)) for _ in range(2))
        waves.check_whole()
        waves.finish(alerts=[1, 2, 3])
        seconds /= 2


@pytest.mark.parametrize("step", ["marked", "committed", "recording"])
def test_a_kill_while_recovering_from_a_kill(zone, inbox, step):
    waves = Waves(zone, "append", inbox)
    waves.land()
    assert kill_at(zone, "committed")
    assert kill_at(zone, step)
    waves.finish()


@pytest.mark.parametrize(("then", "expected"), [([1], [1, 2]), ([2, 3], [2, 3])])
def test_a_duplicate_that_replaced_rows_unrecorded_and_changes_again(zone, then, expected):
    zone.configure(on_reused_name="replace")
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    zone.run()
    zone.drop("a.csv", rows_csv(2))
    assert kill_at(zone, "committed")
    zone.drop("a.csv", rows_csv(*then))
    assert (zone.run().problems, zone.ids()) == ([], expected)


@pytest.mark.parametrize("steps", [["committed"], ["committed", "recovered"]], ids="+".join)
def test_a_file_that_grows_after_a_commit_that_was_never_recorded(zone, steps):
    zone.drop("a.csv", rows_csv(1, 2))
    assert all(kill_at(zone, step) for step in steps)
    zone.drop("a.csv", rows_csv(1, 2, 3))
    assert zone.run().problems == []
    assert zone.ids() == [1, 2, 3]


def test_a_snapshot_sent_again_and_taken_away_after_a_kill_is_not_called_lost(zone):
    zone.configure(write_mode="truncate")
    zone.drop("day1.csv", rows_csv(1))
    zone.drop("day2.csv", rows_csv(2))
    zone.run()
    again = zone.drop("day3.csv", rows_csv(1))
    assert kill_at(zone, "claimed")
    again.unlink()
    (zone.landing / "day1.csv").unlink()
    assert zone.run().problems == []
    assert (zone.ids(), zone.ask("status")["COMMITTED"], zone.pending_work()) == ([2], 2, {})


def test_quarantined_rows_are_still_counted_after_a_kill(zone):
    zone.configure(quarantine={"enabled": True, "dir": "aside", "max_invalid_rows": 5})
    zone.drop("a.csv", rows_csv(1, "oops", 3))
    assert kill_at(zone, "committed")
    zone.run()
    assert (zone.ids(), zone.ask("lineage", "a.csv")["quarantined_row_count"]) == ([1, 3], 1)


@pytest.mark.parametrize(
    ("step", "left"), [("written", [1, 2, 3]), ("marked", [1, 2, 3]), ("committed", [3]), ("recording", [3])]
)
def test_a_kill_inside_retract(zone, step, left):
    zone.drop("a.csv", rows_csv(1, 2))
    zone.drop("b.csv", rows_csv(3))
    zone.run()
    assert kill_at(zone, step, words=["retract", "a.csv", "--yes"])
    assert zone.run().problems == []
    assert zone.ids() == left
    assert zone.ask("lineage", "a.csv")["disposition"] == ("retracted" if left == [3] else "live")
    assert zone.ask("reconcile")["ok"]


@pytest.mark.parametrize(
    ("step", "nth", "name"),
    [
        ("marked", 1, "edited"),
        ("written", 1, "edited"),
        ("written", 2, "edited"),
        ("committed", 1, "name 1"),
    ],
)
def test_a_kill_inside_reload(zone, step, nth, name):
    zone.drop("a.csv", rows_csv(1, 2))
    zone.run()
    zone.sql("update items set name = 'edited' where id = 1")
    assert kill_at(zone, step, nth, ["reload", "a.csv", "--yes"])
    assert zone.ids() == [1, 2]
    assert zone.run().problems == []
    assert zone.rows() == [(1, name), (2, "name 2")]
    assert zone.ask("reconcile")["ok"]


@pytest.mark.parametrize(
    ("step", "nth"), [("marked", 1), ("committed", 1), ("committed", 2), ("recorded", 1)]
)
def test_a_kill_while_a_dropped_table_is_filled(zone, inbox, step, nth):
    waves = Waves(zone, "append", inbox)
    waves.land()
    zone.run()
    zone.sql("drop table items")
    assert kill_at(zone, step, nth)
    waves.finish()
