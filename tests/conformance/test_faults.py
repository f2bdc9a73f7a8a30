"""Races, kills and lost answers. Whole runs do the loading, since the pipeline takes part in each."""

import pytest

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.contract import MarkerConflict
from filedge_dagster.pipeline.load import groups
from tests.destinations.support import append, marker
from tests.support.crash import kill_at, race
from tests.support.zone import Zone, rows_csv

LOST = Unavailable("destination_unavailable", "the connection was lost")


def ids(destination):
    return [number for (number,) in destination.rows("id")]


def rival_of(feed, name="rival"):
    """A project with an audit of its own, and so no lock in common, for the same table."""
    return Zone(feed.root.parent / name, feed.connector)


def around_next_commit(monkeypatch, destination, action):
    """Has `action` take the place of the next commit. It gets a function that does the real one."""
    owner, name = destination.committer()
    real = getattr(owner, name)

    def commit(*arguments):
        monkeypatch.setattr(owner, name, real)
        action(lambda: real(*arguments))

    monkeypatch.setattr(owner, name, commit)


@pytest.fixture
def with_head(destination):
    if not destination.has_head:
        pytest.skip("a run holds this destination's lock, so no other comes between")


@pytest.mark.parametrize("lands", [True, False], ids=["the answer", "the request"])
def test_a_commit_loses(destination, feed, monkeypatch, lands):
    def lose(commit):
        if lands:
            commit()
        raise LOST

    feed.drop("a.csv", rows_csv(1, 2))
    around_next_commit(monkeypatch, destination, lose)
    first = feed.run()
    assert (first.failed, bool(first.error)) == (0, not (lands and destination.has_head))
    assert (feed.run().problems, ids(destination)) == ([], [1, 2])
    assert feed.ask("lineage", "a.csv")["attempt_count"] == 0


@pytest.mark.usefixtures("with_head")
def test_an_answer_is_lost_and_a_rival_commits_on_top(destination, feed, monkeypatch):
    rival = rival_of(feed)
    rival.drop("b.csv", rows_csv(2))
    feed.drop("a.csv", rows_csv(1))

    def lose(commit):
        commit()
        assert rival.run().committed == 1
        raise LOST

    around_next_commit(monkeypatch, destination, lose)
    assert (feed.run().problems, ids(destination)) == ([], [1, 2])


@pytest.mark.usefixtures("with_head")
@pytest.mark.parametrize("exists", [False, True], ids=["a new table", "an old one"])
def test_of_two_loads_on_one_head_the_second_is_refused(destination, exists):
    if exists:
        destination.load({"id": [0]}, "z")
    with destination.open() as one, destination.open() as two:
        with one.begin() as first, two.begin() as second:
            append(first, {"id": [1]}, "a")
            append(second, {"id": [2]}, "b")
            first.commit([(None, marker("a"))])
            with pytest.raises(MarkerConflict):
                second.commit([(None, marker("b"))])
        assert list(two.markers()) == ["a"]
        with two.begin() as second:
            second.commit([(None, marker("b", 2))])
        with one.begin() as first, pytest.raises(MarkerConflict):
            first.commit([(None, marker("c", 2))])
    assert ids(destination) == [0] * exists + [1]


@pytest.mark.usefixtures("with_head")
def test_a_lost_race_ends_the_whole_plan(destination, feed, monkeypatch):
    monkeypatch.setattr(groups, "GROUP_FILES", 1)
    rival = rival_of(feed)
    for zone in (feed, rival):
        zone.configure(write_mode="truncate")
    feed.drop("2026-01-01.csv", rows_csv(1))
    feed.drop("2026-01-02.csv", rows_csv(2))
    rival.drop("2026-01-03.csv", rows_csv(3))
    around_next_commit(monkeypatch, destination, lambda commit: (rival.run(), commit()))
    assert (feed.run().problems, ids(destination)) == ([], [3])


def test_runs_with_audits_of_their_own_load_each_file_once(destination, feed):
    zones = [feed, rival_of(feed)]
    for zone in zones:
        for number in range(3):
            zone.drop(f"{number}.csv", rows_csv(*range(40 * number, 40 * number + 40)))
    assert [process.exitcode for process in race(zones)] == [0, 0]
    assert ids(destination) == list(range(120))


@pytest.mark.parametrize("lands", [True, False], ids=["after", "before"])
def test_a_kill_next_to_the_commit_of_a_correction(destination, feed, lands):
    if not destination.survives_kills:
        pytest.skip("the emulator keeps a dead client's transaction open")
    feed.configure(on_reused_name="replace")
    feed.drop("a.csv", rows_csv(1, 2))
    feed.run()
    feed.drop("a.csv", rows_csv(3))
    assert kill_at(feed, "committed" if lands else "marked")
    assert ids(destination) == ([3] if lands else [1, 2])
    assert (feed.run().problems, ids(destination), feed.ask("reconcile")["ok"]) == ([], [3], True)
