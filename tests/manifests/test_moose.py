import graphlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filedge_dagster.core import graph
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests import moose
from filedge_dagster.manifests.moose.nodes import CodeRef
from filedge_dagster.manifests.registry import FORMATS, list_relevant
from filedge_dagster.storage import open_folder
from tests.support.manifests import recognize_as, verify_as
from tests.support.moose import ATTRS, EDGES, chain, edge, manifest, new_edge, node, write


def read(path, document):
    write(path, document)
    return moose.read(open_folder(path), None, Limits())


def codes(lineage):
    return [finding.code for finding in lineage.findings]


@pytest.mark.parametrize("name", ["moose/lineage.manifest.json", "lineage/manifest.json"])
def test_a_sound_manifest(tmp_path, name):
    path = write(tmp_path, manifest(), name)
    for folder in (open_folder(tmp_path), open_folder(path.parent)):
        listing = folder.list(2)
        lineage = moose.read(folder, listing, Limits())
        assert recognize_as("moose", folder, listing)
        assert (lineage.findings, lineage.manifest.text) == ([], path.read_text())
        assert [(e.source, e.type, e.target) for e in lineage.edges] == EDGES
    table = lineage.nodes["table"]
    assert (table.group, table.description) == ("storage", "Bike table: MergeTree table rides_v2.")
    assert (
        lineage.nodes["transform"].code_ref.url == "https://example.org/city/bikes/blob/c0ffee/app/clean.ts"
    )


def test_the_preferred_path_wins_even_when_damaged(tmp_path):
    write(tmp_path, manifest(), "lineage/manifest.json")
    write(tmp_path, {}).write_text("{")
    assert codes(verify_as("moose", open_folder(tmp_path), Limits())) == ["manifest_malformed_json"]
    (tmp_path / "none").mkdir()
    assert codes(verify_as("moose", open_folder(tmp_path / "none"), Limits())) == ["manifest_missing"]


def test_listing_stays_out_of_other_folders(tmp_path):
    write(tmp_path, manifest())
    write(tmp_path, {}, "node_modules/x.json")
    opened = []
    listing = list_relevant(
        FORMATS["moose"], open_folder(tmp_path), lambda n: opened.append(n) or open_folder(tmp_path / n)
    )
    assert (list(listing.files), opened) == (["moose/lineage.manifest.json"], ["moose"])


@pytest.mark.parametrize(
    ("kind", "name"), [(k, name) for k in ATTRS for name in ATTRS[k] if name != "schedule"]
)
def test_each_required_attribute(tmp_path, kind, name):
    del node(document := manifest(), kind)["attrs"][name]
    lineage = read(tmp_path, document)
    assert codes(lineage) == ["manifest_missing_required_field"]
    assert f"({kind}).attrs.{name}" in lineage.findings[0].message
    assert len(lineage.nodes) == 13


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda d: d["edges"][0].update(to="nowhere"), "dangling_edge"),
        (lambda d: node(d, "transform")["attrs"].update(dlq="nowhere"), "dangling_edge"),
        (lambda d: d["nodes"].append(d["nodes"][0]), "duplicate_node"),
        (lambda d: d["nodes"][0].update(type="lake"), "unknown_type"),
        (lambda d: d["nodes"][0]["attrs"].update(mode="post"), "unknown_type"),
        (lambda d: d["edges"][0].update(type="mirrors"), "unknown_type"),
        (lambda d: d["nodes"][0].pop("name"), "manifest_missing_required_field"),
        (lambda d: node(d, "stream")["attrs"].update(partitions="4"), "manifest_inconsistent"),
        (lambda d: node(d, "dlq")["attrs"].update(backing="tape"), "manifest_inconsistent"),
        (lambda d: d.update(version="2.0"), "manifest_unsupported_version"),
        (lambda d: d["edges"][0].update(attrs={"privacy_tags": [*map(str, range(1001))]}), "limit_exceeded"),
    ],
)
def test_faults(tmp_path, change, code):
    change(document := manifest())
    assert codes(read(tmp_path, document)) == [code]


@pytest.mark.parametrize("kind", ["reads", "derives", "queries"])
def test_an_edge_written_as_a_sentence_is_turned(tmp_path, kind):
    written = edge(document := manifest(), kind)
    written["from"], written["to"] = written["to"], written["from"]
    assert [(e.source, e.type, e.target) for e in read(tmp_path, document).edges] == EDGES


@pytest.mark.parametrize("back", [("dlq", "retries_from", "stream"), ("table", "backfills", "stream")])
def test_a_cycle_loses_its_weakest_edge_and_tags_still_cross_it(tmp_path, back):
    (document := manifest())["edges"].insert(0, new_edge(*back, privacy_tags=["pii_name"]))
    lineage = read(tmp_path, document)
    assert [(e.source, e.type, e.target) for e in lineage.edges] == EDGES
    assert lineage.metadata("stream")["dropped_edges"][0]["type"] == back[1]
    assert (lineage.parents("stream"), lineage.findings) == (["ingest_api"], [])
    assert lineage.privacy().tags["client"] == {"pii_name"}


def test_privacy(tmp_path):
    document = manifest()
    edge(document, "writes")["attrs"] = {"policy": {"encryption": "none", "retention_days": 30}}
    node(document, "consumption_api")["attrs"]["auth"]["method"] = "none"
    lineage = read(tmp_path, document)
    assert lineage.findings == []
    assert lineage.metadata("table")["retention_days"] == {"sync": 30}
    tags, findings = lineage.privacy({"external_table": ["pii_email"]})
    assert ("table" in tags, tags["client"], len(findings)) == (False, {"pii_email"}, 1)
    edge(document, "publishes")["attrs"] = {"privacy_tags": ["pii_phone"]}
    assert codes(read(tmp_path, document)) == ["pii_exposed"] * 2


@pytest.mark.parametrize(
    ("repo", "url"),
    [
        ("git@example.org:a/b.git", "https://example.org/a/b/blob/c1/x%20y.ts#L4"),
        ("https://hush@gitlab.example/a/b", "https://gitlab.example/a/b/-/blob/c1/x%20y.ts#L4"),
        ("a/b", None),
        ("javascript:alert(1)", None),
    ],
)
def test_code_urls(repo, url):
    assert CodeRef(repo, "x y.ts", "c1", 4).url == url


def test_a_long_chain_with_many_cycles(tmp_path):
    document = chain(50_000)
    document["edges"][0]["attrs"] = {"privacy_tags": ["pii_name"]}
    document["edges"] += [new_edge(f"s{49_999 - n}", "retries_from", f"s{n}") for n in range(1000)]
    lineage = read(tmp_path, document)
    assert (len(lineage.edges), len(lineage.dropped_edges)) == (49_999, 1000)
    assert len(lineage.privacy().tags) == 50_000


def downstream(edges, start):
    found = {start}
    for _ in edges:
        found |= {target for source, target, _ in edges if source in found}
    return found


@pytest.mark.parametrize("steps", [0, 3, graph.SEARCH_STEPS])
@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(0, 2)), max_size=20))
def test_any_graph_against_plain_search(steps, edges):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph, "SEARCH_STEPS", steps)
        kept, dropped = graph.break_cycles(edges, lambda e: e[:2], lambda e: e[2])
    assert sorted(kept + dropped) == sorted(edges)
    graphlib.TopologicalSorter({n: [e[0] for e in kept if e[1] == n] for n in range(8)}).prepare()
    for source, target, priority in dropped:
        others = kept if steps == graph.SEARCH_STEPS else edges
        assert source in downstream([e for e in others if e[2] >= priority], target)
    tags = graph.spread_tags([e[:2] for e in edges], {0: ["a"], 1: ["b"]})
    for start, tag in enumerate("ab"):
        assert {n for n in tags if tag in tags[n]} == downstream(edges, start)


def test_an_id_that_holds_a_credential_is_masked_and_keeps_its_edges(tmp_path):
    document = manifest()
    first = json.dumps(document["edges"][0]["from"])
    write(tmp_path, json.loads(json.dumps(document).replace(first, '"postgres://me:hush@db/shop"')))
    lineage = moose.read(open_folder(tmp_path), None, Limits())
    assert "postgres://me:***@db/shop" in {edge.source for edge in lineage.edges} & lineage.nodes.keys()
    assert "hush" not in lineage.manifest.text


def test_a_route_starts_at_the_link_or_edge_that_first_tags_and_a_long_one_is_shortened(tmp_path):
    document = chain(40)
    document["edges"][20]["attrs"] = {"privacy_tags": ["late"]}
    document["edges"].append(new_edge("s23", "retries_from", "s20"))
    lineage, arriving = read(tmp_path, document), {"s1": ["early"]}
    tags = lineage.tags(arriving)
    assert lineage.route("s2", "early", tags, arriving) == "a link → s1 → s2"
    assert lineage.route("s22", "late", tags, arriving) == "s20 → s21 → s22"
    assert " → s7 → (24 more) → s32 → " in lineage.route("s39", "early", tags, arriving)
