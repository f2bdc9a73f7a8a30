"""Precept, Moose and corpus entries on the command line, and what the audit keeps of them."""

import pytest

from tests.support import corpus, moose, precept
from tests.support.zone import put

WRITERS = {
    "precept": lambda folder: precept.write(folder, precept.manifest()),
    "moose": lambda folder: moose.write(folder, moose.manifest()),
    "corpora": corpus.write,
}


def test_each_manifest_is_on_record_once(any_zone):
    zone = any_zone
    paths = [write(zone.root / name) for name, write in WRITERS.items()]
    zone.set(pipelines={}, **{name: {name: {"dir": name, "settle_seconds": 0}} for name in WRITERS})
    assert [zone.ask("run")["new_files"] for _ in range(2)] == [4, 0]
    records = [zone.ask("lineage", path.name) for path in paths]
    assert [(r["state"], r["source_manifest"]["source_name"]) for r in records] == [
        ("COMMITTED", name) for name in ("billing", "bikes", "manuals")
    ]


@pytest.mark.parametrize("section", WRITERS)
def test_damage_fails_one_run_alerts_once_and_clears_when_mended(zone, inbox, section):
    zone.set(
        pipelines={},
        alerts=[{"to": [inbox.address()]}],
        **{section: {"it": {"dir": "it", "settle_seconds": 0}}},
    )
    path = put(WRITERS[section](zone.root / "it"), '{"\0')
    assert [zone.call(*words).exit_code for words in (["run"], ["run"], ["status", "--check"])] == [1, 0, 1]
    assert zone.ask("lineage", path.name)["state"] == "FAILED"
    WRITERS[section](zone.root / "it")
    assert [zone.call(*words).exit_code for words in (["run"], ["status", "--check"])] == [0, 0]
    [alert] = inbox.texts()
    assert path.name in alert
