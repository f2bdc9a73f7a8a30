"""Acknowledging one finding of a manifest hides that finding alone, however its message changes."""

import pytest

from tests.support import corpus, moose, precept
from tests.support.zone import event, put, rows_csv


def use(zone, section):
    zone.set(pipelines={}, **{section: {"it": {"dir": "it", "settle_seconds": 0}}})
    return zone.root / "it"


def run(zone):
    """Runs, and returns the findings that stand."""
    zone.call("run")
    return zone.ask("status")["findings"]


def acknowledge_the_only_finding(zone, code):
    [finding] = run(zone)
    assert finding["code"] == code
    assert zone.call("acknowledge", finding["id"], "--reason", "known").exit_code == 0
    assert run(zone) == []


def open_apis(names, tags=("email",)):
    document = moose.chain(1)
    for name in names:
        document["nodes"].append(api := moose.new_node("consumption_api", name))
        api["attrs"]["auth"]["method"] = "none"
        document["edges"].append(moose.new_edge("s0", "emits", name, privacy_tags=list(tags)))
    return document


def test_an_acknowledged_exposure_hides_no_other_node_and_no_new_tag(zone):
    folder = use(zone, "moose")
    moose.write(folder, open_apis(["known"]))
    acknowledge_the_only_finding(zone, "pii_exposed")
    moose.write(folder, open_apis(["new", "known"]))
    assert [f["message"] for f in run(zone)] == [
        "data tagged email reaches 'new', an API without auth. Route: s0 → new"
    ]
    moose.write(folder, open_apis(["known"], ["email", "health"]))
    assert [f["message"] for f in run(zone)] == [
        "data tagged email, health reaches 'known', an API without auth. Route: s0 → known"
    ]


def test_rewording_keeps_an_acknowledgement(zone, monkeypatch):
    folder = use(zone, "moose")
    moose.write(folder, open_apis(["known"]))
    acknowledge_the_only_finding(zone, "pii_exposed")
    monkeypatch.setattr("filedge_dagster.manifests.moose.graph._named", lambda tags: "private data")
    moose.write(folder, open_apis(["new", "known"]))
    assert [f["message"] for f in run(zone)] == [
        "private data reaches 'new', an API without auth. Route: s0 → new"
    ]


def test_a_faulty_node_stays_acknowledged_when_its_index_moves(zone):
    folder, document = use(zone, "moose"), moose.chain(1)
    document["nodes"][0]["name"] = 7
    moose.write(folder, document)
    acknowledge_the_only_finding(zone, "manifest_inconsistent")
    document["nodes"].insert(0, moose.new_node("stream", "new") | {"name": 7})
    moose.write(folder, document)
    assert [f["message"].partition(":")[0] for f in run(zone)] == ["nodes[0].name"]


def test_a_corpus_row_stays_acknowledged_when_its_line_moves(zone):
    folder = use(zone, "corpora")
    known, new = (corpus.row(name, identifier=("X 1", name, "")) for name in ("known", "new"))
    corpus.write(folder, [known])
    acknowledge_the_only_finding(zone, "invalid_provenance")
    corpus.write(folder, [new, known])
    [finding] = run(zone)
    assert "'new'" in finding["message"]


def test_one_wrong_precept_total_does_not_hide_another(zone):
    folder, document = use(zone, "precept"), precept.manifest()
    document["totals"]["rejects"] += 1
    precept.write(folder, document)
    acknowledge_the_only_finding(zone, "manifest_inconsistent")
    document["totals"]["nodes"] += 1
    precept.write(folder, document)
    assert [f["message"].split()[0] for f in run(zone)] == ["totals.nodes"]


def test_another_false_claim_under_the_same_name_stands_again(zone):
    zone.drop("a.csv", rows_csv(1))
    assert run(zone) == []
    put(zone.landing / "a.csv.manifest.json", event(content_sha256="0" * 64))
    acknowledge_the_only_finding(zone, "content_hash_mismatch")
    put(zone.landing / "a.csv.manifest.json", event(content_sha256="1" * 64))
    assert [f["code"] for f in run(zone)] == ["content_hash_mismatch"]


@pytest.mark.parametrize(
    ("section", "name", "code"),
    [
        ("moose", "moose/lineage.manifest.json", "manifest_malformed_json"),
        ("precept", "run-1/attempt-1.json", "manifest_malformed_json"),
        ("rivet", "manifest.json", "manifest_malformed_json"),
        ("corpora", "manuals.yaml", "manifest_malformed_yaml"),
    ],
)
def test_a_manifest_that_is_not_text_is_malformed_and_other_damage_stands_again(zone, section, name, code):
    folder = use(zone, section)
    if section == "corpora":
        corpus.write(folder)
    put(folder / name, b"{\n\xff")
    assert "line 2 is not utf-8 text" in run(zone)[0]["message"]
    acknowledge_the_only_finding(zone, code)
    put(folder / name, b"{\n\n\xff")
    assert [f["code"] for f in run(zone)] == [code]
