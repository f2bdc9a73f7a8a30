"""A quick, seeded share of `make model`, and proof that the comparison can fail."""

import pytest

from filedge_dagster.pipeline.plan.additions import Addition
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.snapshots import SnapshotPlanner
from tests.model.__main__ import differences


@pytest.mark.parametrize("first", range(0, 160, 40))
def test_the_table_follows_the_model(first):
    assert differences(range(first, first + 40)) == []


@pytest.mark.parametrize(
    ("owner", "name", "answer"),
    [(Addition, "_leaving", []), (SnapshotPlanner, "_is_known", False), (Facts, "is_accepted", True)],
)
def test_a_broken_rule_is_noticed(monkeypatch, owner, name, answer):
    monkeypatch.setattr(owner, name, lambda *_: answer)
    assert any(differences([seed]) for seed in range(160))
