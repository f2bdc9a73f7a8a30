"""A backlog that several runs share, one after another as a sensor asks for them."""

import pytest

from tests.support import crash
from tests.support.zone import Zone, event, rows_csv


@pytest.fixture
def zone(tmp_path, postgres):
    zone = Zone(tmp_path, {"type": "postgres", "url": postgres.new_database()}, postgres.new_database())
    zone.configure(max_parallel_runs=4)
    return zone


def work_off(zone):
    for _ in range(3):
        for share in zone.pending_work():
            zone.run(share=share, wait_for_manifests=True)
    assert zone.pending_work() == {}


@pytest.mark.parametrize("lost", [set(), {17}])
def test_only_a_real_gap_is_alerted(zone, lost):
    for number in set(range(40)) - lost:
        span = {"start_offset": number, "end_offset": number}
        zone.drop(f"{number}.csv", rows_csv(number), event(span=span, record_count=1))
    work_off(zone)
    status = zone.ask("status")
    assert status["unsent_alerts"] == len(status["findings"]) == len(lost)


@pytest.mark.parametrize(("step", "trace"), [("claimed", "interrupted"), ("committed", "recovered")])
def test_shares_finish_what_a_killed_command_left(zone, step, trace):
    for number in range(20):
        zone.drop(f"{number}.csv", rows_csv(number))
    assert crash.kill_at(zone, step)
    work_off(zone)
    assert (zone.ids(), zone.ask("status")["COMMITTED"]) == (list(range(20)), 20)
    assert trace in [line["event"] for line in zone.ask("lineage", "0.csv")["history"]]
