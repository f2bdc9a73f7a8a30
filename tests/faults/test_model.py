"""Random histories of drops, copies, rewrites, late sidecars, deletions, crashes and runs, against a model.

A file's content is a tuple of ids. A run deals with its files in an order of its own, and a killed run with
only some, so the model keeps every state that could have come about, and the table must show one of them.
"""

import hashlib
import itertools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.support.crash import kill_at
from tests.support.zone import Zone, event, put, rows_csv

PATHS = st.sampled_from(["a.csv", "b.csv", "c.csv"])
AFTER = st.sampled_from(["run", "run", "run", None, "registered", "marked", "committed", "recording"])
"""What follows a change: a run, nothing, or a run that is killed at this step."""


class State(NamedTuple):
    live: frozenset = frozenset()
    known: frozenset = frozenset()
    grew_into: frozenset = frozenset()
    last: frozenset = frozenset()
    """Each path with the content that was last committed from it."""
    refused: frozenset = frozenset()

    def rows(self):
        return sorted(number for content in self.live for number in content)

    def growth(self, content):
        longer = dict(self.grew_into).get(content)
        return [content, *(self.growth(longer) if longer else ())]

    def after(self, path, folder, replace):
        """The state once the file at `path` has been dealt with."""
        content, previous = folder[path], dict(self.last).get(path)
        live, grew_into = set(self.live), dict(self.grew_into)
        if previous and (starts(content, previous) or content in self.growth(previous)):
            *_, longest = chain = self.growth(previous)
            if content not in chain and longest in live:
                if not starts(content, longest):
                    return self._replace(refused=self.refused | {(path, content)})
                live.remove(longest)
                grew_into[longest] = content
        elif replace and previous not in folder.values():
            live.discard(previous)
        if content not in self.known or (replace and previous and self.growth(content)[-1] not in live):
            live.add(content)
            grew_into.pop(content, None)
        last = dict(self.last) | {path: content}
        return State(frozenset(live), self.known | {content}, pairs(grew_into), pairs(last), self.refused)


def starts(content, start):
    return content[: len(start)] == start


def pairs(mapping):
    return frozenset(mapping.items())


class Landing(RuleBasedStateMachine):
    def __init__(self, on_reused_name):
        super().__init__()
        self.zone = Zone(Path(tempfile.mkdtemp()), {"type": "sqlite", "path": "warehouse.db"})
        self.zone.configure(source_manifest="required", on_reused_name=on_reused_name, retry_cap=99)
        self.replace = on_reused_name == "replace"
        self.folder, self.sidecars, self.sent = {}, {}, []
        self.states, self.ids = {State()}, itertools.count()

    def teardown(self):
        try:
            self.then("run")
        finally:
            shutil.rmtree(self.zone.root)

    @rule(path=PATHS, late=st.sampled_from([False, False, True]), after=AFTER)
    def drop_or_rewrite(self, path, late, after):
        self.write(path, (next(self.ids),), late, after)

    @rule(path=PATHS, late=st.sampled_from([False, False, True]), after=AFTER)
    def grow(self, path, late, after):
        self.write(path, (*self.folder.get(path, ()), next(self.ids)), late, after)

    @precondition(lambda self: self.sent)
    @rule(path=PATHS, back=st.integers(1, 4), late=st.sampled_from([False, False, True]), after=AFTER)
    def copy(self, path, back, late, after):
        self.write(path, self.sent[-back:][0], late, after)

    @precondition(lambda self: self.folder.items() - self.sidecars.items())
    @rule(after=AFTER)
    def send_late_sidecars(self, after):
        for path, _ in self.folder.items() - self.sidecars.items():
            self.vouch(path)
        self.then(after)

    @precondition(lambda self: self.folder)
    @rule(index=st.integers(0, 2), after=AFTER)
    def delete(self, index, after):
        path = sorted(self.folder)[index % len(self.folder)]
        del self.folder[path]
        (self.zone.landing / path).unlink()
        self.then(after)

    def write(self, path, content, late, after):
        self.folder[path] = content
        self.sent.append(content)
        self.zone.drop(path, rows_csv(*content))
        if not late:
            self.vouch(path)
        self.then(after)

    def vouch(self, path):
        self.sidecars[path] = self.folder[path]
        claim = hashlib.sha256(rows_csv(*self.folder[path]).encode()).hexdigest()
        put(self.zone.landing / f"{path}.manifest.json", event(content_sha256=claim))

    def then(self, after):
        if after is None:
            return
        killed = after != "run" and kill_at(self.zone, after)
        if after == "run":
            assert self.zone.run().error is None
        possible, rows = {s for state in self.states for s in self.outcomes(state, killed)}, self.zone.ids()
        self.states = {state for state in possible if state.rows() == rows}
        assert self.states, f"the table has {rows}; the model allows {[state.rows() for state in possible]}"
        if not killed:
            status = self.zone.ask("status")
            assert (status["PENDING"], status["PROCESSING"], self.zone.demand()) == (0, 0, {})
            assert self.zone.ask("reconcile")["findings"] == []

    def outcomes(self, state, killed):
        due = (self.folder.items() & self.sidecars.items()) - state.last
        needed = set() if killed else due - state.refused
        for count in range(len(due) + 1):
            for files in filter(needed.issubset, itertools.permutations(due, count)):
                outcome = state
                for path, _ in files:
                    outcome = outcome.after(path, self.folder, self.replace)
                yield outcome


@pytest.mark.parametrize("on_reused_name", ["append", "replace"])
def test_the_table_follows_the_model(on_reused_name):
    limits = settings(
        max_examples=6,
        stateful_step_count=15,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(5)(lambda: Landing(on_reused_name)), settings=limits)
