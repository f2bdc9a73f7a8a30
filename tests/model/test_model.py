"""A quick, seeded share of `make model`, and proof that the comparison can fail."""

import pytest

from filedge_dagster.pipeline.plan import members
from filedge_dagster.pipeline.plan.additions import Addition
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.ordering import VersionOrder
from filedge_dagster.pipeline.plan.snapshots import SnapshotPlanner
from filedge_dagster.pipeline.plan.upserts import Timeline
from tests.model.__main__ import differences
from tests.model.feed_sequences import FeedSequence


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


@pytest.mark.parametrize("first", range(0, 96, 32))
def test_a_feed_follows_the_model(first):
    assert differences(range(first, first + 32), FeedSequence) == []


@pytest.mark.parametrize(
    ("owner", "name", "answer"),
    [(VersionOrder, "version", [0]), (Timeline, "is_later", None), (members, "members_by_id", {})],
)
def test_a_broken_rule_for_feeds_is_noticed(monkeypatch, owner, name, answer):
    monkeypatch.setattr(owner, name, lambda *_: answer)
    assert any(differences([seed], FeedSequence) for seed in range(96))
