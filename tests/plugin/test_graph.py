"""One graph from all formats: keys, links, tags, and what a translator may change."""

import dagster as dg
import pytest

from filedge_dagster import FiledgeTranslator, load_definitions
from tests.support import corpus, moose, precept
from tests.support.deployment import definitions, materialize
from tests.support.rivet import Export, orders
from tests.support.tools import free_port
from tests.support.zone import event, put, rows_csv

ODD = ["a-b", "a_b", "a.b", "a b", "a/b", "é", "ü", "class", "1", "manifest", "a_b_verified", "x" * 300]


@pytest.fixture
def project(zone):
    """One entry of each kind."""
    Export(zone.root / "export").full(orders([1]))
    precept.write(zone.root / "runs", precept.manifest())
    moose.write(zone.root / "app", moose.manifest())
    corpus.write(zone.root / "corpus")
    zone.drop("a.csv", rows_csv(1), event())
    zone.set(
        rivet={"shop": {"dir": "export", "dest_table": "orders", "settle_seconds": 0}},
        precept={"nightly": {"dir": "runs", "settle_seconds": 0}},
        moose={"app": {"dir": "app", "settle_seconds": 0}},
        corpora={"rag": {"dir": "corpus", "settle_seconds": 0}},
    )
    return zone


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def link(zone, *pairs):
    zone.set(links=[{"from": upstream, "to": downstream} for upstream, downstream in pairs])


def nodes(defs):
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    return {key.to_user_string(): graph.get(key) for key in graph.toposorted_asset_keys}


def edges(defs):
    return {(up.to_user_string(), name) for name, node in nodes(defs).items() for up in node.parent_keys}


def materialized(result):
    """The assets that the run's steps made. Sources get events too, for what they delivered."""
    keys = (event.asset_key for event in result.get_asset_materialization_events())
    return {key.to_user_string() for key in keys if "source" not in key.path}


def checks_named(name, result):
    evaluations = result.get_asset_check_evaluations()
    return {check.asset_key.to_user_string(): check for check in evaluations if check.check_name == name}


def writing_to(target, **options):
    document = precept.manifest(**options)
    precept.node(document, "write")["details"]["target"] = target
    return document


def test_links_join_assets_of_every_kind(project, instance):
    project.run()
    unlinked = edges(definitions(project))
    assert unlinked >= {
        ("source/api/shop", "orders/landed"),
        ("source/postgres/public.orders", "shop/export"),
        ("shop/export", "shop/orders"),
        ("source/sftp/meter_drop", "nightly/billing"),
        ("nightly/billing", "nightly/billing/write"),
        ("app/sync", "app/table"),
    }
    chain = {
        ("rag/manuals", "source/postgres/public.orders"),
        ("shop/orders", "nightly/billing"),
        ("nightly/billing/write", "orders/landed"),
        ("shop/export", "orders/items"),
        ("orders/items", "app/connector"),
        ("app/manifest", "rag/manuals"),
        ("source/api/shop", "nightly/billing/write"),
    }
    link(project, *chain, ("shop/export", "shop/orders"))
    defs = definitions(project)
    assert edges(defs) == unlinked | chain
    result = materialize(defs, instance)
    assert result.success
    assert materialized(result) == {name for name, node in nodes(defs).items() if node.is_materializable}


def test_a_wrong_key_names_the_nearest(project, instance):
    link(project, ("shop/order", "app/table"))
    check = checks_named("links", materialize(definitions(project), instance))["app/manifest"]
    assert not check.passed
    assert "no asset 'shop/order'. Did you mean 'shop/orders'" in check.description


@pytest.mark.parametrize("key", ["source/api/later", "app/table"])
def test_a_link_to_what_a_manifest_may_yet_name_is_only_a_warning(project, caplog, key):
    put(project.root / "app/moose/lineage.manifest.json", "{")
    link(project, (key, "rag/manuals"))
    assert key not in nodes(definitions(project))
    assert f"no asset {key!r}" in caplog.text


def test_a_link_that_closes_a_cycle_is_left_out(project, caplog, instance):
    unlinked = edges(definitions(project))
    kept = [("orders/items", "rag/manuals"), ("nightly/billing/write", "shop/export")]
    link(project, *kept, ("rag/manuals", "orders/landed"), ("app/client", "app/stream"), ("rag/manuals",) * 2)
    assert edges(defs := definitions(project)) == unlinked | {*kept}
    assert caplog.text.count("closes a cycle") == 3
    assert materialize(defs, instance).success


def test_links_may_leave_an_entry_and_come_back(project, instance):
    for name in ("audit", "zulu"):
        precept.write(project.root / "runs", precept.manifest(name, workflow=name))
    pairs = {
        ("nightly/zulu/write", "orders/landed"),
        ("orders/items", "nightly/billing"),
        ("nightly/billing", "nightly/audit"),
    }
    link(project, *pairs)
    assert edges(defs := definitions(project)) >= pairs
    assert materialized(materialize(defs, instance)) >= {"nightly/audit/write", "orders/items"}
    assert materialize(defs, instance).success


@pytest.mark.parametrize(
    ("target", "linked"),
    [
        ("{root}/landing/a.csv", True),
        ("file://{root}/landing/deep/a%20b.csv", True),
        ("{root}/other/../landing/a.csv", True),
        ("landing/a.csv", True),
        ("{root}/landing-old/a.csv", False),
        ("s3://landing/a.csv", False),
        ("file://[landing/%00", False),
    ],
)
def test_a_target_inside_a_pipelines_folder_links_by_itself(project, target, linked):
    precept.write(project.root / "runs", writing_to(target.format(root=project.root)))
    assert (("nightly/billing/write", "orders/landed") in edges(definitions(project))) == linked


def test_a_rivet_destination_links_by_itself(project):
    assert ("shop/export", "orders/landed") not in edges(definitions(project))
    destination = {"kind": "local", "uri": (project.landing / "orders").as_uri()}
    Export(project.root / "export").full(orders([1]), destination=destination)
    assert ("shop/export", "orders/landed") in edges(definitions(project))


def test_a_linked_pipeline_loads_when_its_upstream_has_nothing_new_or_fails(project, instance):
    link(project, ("nightly/billing/write", "orders/landed"), ("nightly/billing", "shop/orders"))
    defs = definitions(project)
    materialize(defs, instance)
    project.drop("b.csv", rows_csv(2))
    result = materialize(defs, instance)
    assert (result.success, project.ids()) == (True, [1, 2])
    assert "nightly/billing/write" not in materialized(result)
    project.drop("c.csv", rows_csv(3))
    Export(project.root / "export").full(orders([7]))
    precept.write(project.root / "runs", precept.manifest("run-2", state="failed", day=2))
    assert (materialize(defs, instance).success, project.ids(), project.ids("orders")) == (
        False,
        [1, 2, 3],
        [7],
    )


def test_privacy_tags_follow_edges_and_links(project):
    document = moose.manifest()
    moose.edge(document, "derives")["attrs"] = {"privacy_tags": ["pii email", "é", "ü", "x" * 80]}
    moose.write(project.root / "app", document)
    link(project, ("app/client", "orders/landed"), ("shop/orders", "app/client"))
    tagged = {
        name: node.tags
        for name, node in nodes(definitions(project)).items()
        if "privacy/pii_email" in node.tags
    }
    downstream = ("materialized_view", "consumption_api", "openapi_spec", "client")
    assert tagged.keys() == {"orders/landed", "orders/items", *(f"app/{name}" for name in downstream)}
    found = dg.AssetSelection.from_string('tag:"privacy/pii_email"', include_sources=True)
    graph = definitions(project).resolve_asset_graph()
    assert {key.to_user_string() for key in found.resolve(graph)} == tagged.keys()
    assert sum(tag.startswith("privacy/") for tag in tagged["orders/items"]) == 4


def test_moose_nodes_are_readable(project):
    document = moose.manifest()
    moose.edge(document, "writes")["attrs"] = {"policy": {"retention_days": 30, "encryption": "at_rest"}}
    moose.node(document, "table")["name"] = "[rides](https://example.org)"
    moose.node(document, "table")["attrs"]["dagster/row_count"] = "many"
    document["nodes"].append(local := moose.new_node("transform", "local"))
    local["attrs"]["code_ref"].update(repo="bikes", line=7)
    moose.write(project.root / "app", document)
    drawn = nodes(definitions(project))
    table = drawn["app/table"]
    assert (table.group_name, table.kinds) == ("app_storage", {"moose", "table", "clickhouse"})
    assert table.description == r"\[rides\](https://example.org): MergeTree table rides_v2."
    assert not table.is_materializable
    assert "dagster/row_count" not in table.metadata
    assert table.metadata["retention_days"].value == {"sync": 30}
    assert table.metadata["encryption"].value == {"sync": "at_rest"}
    [hosted], [file] = (
        drawn[key].metadata["dagster/code_references"].code_references
        for key in ("app/transform", "app/local")
    )
    assert hosted.url == "https://example.org/city/bikes/blob/c0ffee/app/clean.ts"
    assert (file.file_path, file.line_number) == (str(project.root / "app/app/clean.ts"), 7)


def test_odd_and_colliding_names(zone, instance):
    document = moose.manifest() | {"nodes": [moose.new_node("stream", name) for name in ODD], "edges": []}
    moose.write(zone.root / "app", document)
    for number, name in enumerate(ODD):
        run = precept.manifest(f"run-{number}", workflow=name)
        precept.node(run, "read")["details"]["source"] = {"dataSourceId": name, "kind": name}
        precept.node(run, "write")["details"]["format"] = name
        precept.write(zone.root / "runs", run)
        corpus.write(zone.root / "corpus", stem=str(number), database=name)
        zone.drop(f"{number}.csv", rows_csv(number), event(f"a kind/{name}"))
    Export(zone.root / "export", table="ünï code").full(orders([1]))
    zone.configure(dest_table="landed")
    zone.run()
    zone.set(
        rivet={"my shop": {"dir": "export", "dest_table": "export", "settle_seconds": 0}},
        precept={"night-ly": {"dir": "runs", "settle_seconds": 0}},
        moose={"späť": {"dir": "app", "settle_seconds": 0}},
        corpora={"in": {"dir": "corpus", "settle_seconds": 0}},
        links=[{"from": f"späť/{name}", "to": "my_shop/export"} for name in ("a-b", "a_b", "é")],
    )
    drawn = nodes(defs := definitions(zone))
    counts = {
        "sp__/": len(ODD) + 1,
        "night-ly/": 2 * len(ODD) + 1,
        "in/": len(ODD) + 1,
        "source/a_kind/": len(ODD),
    }
    assert {start: sum(name.startswith(start) for name in drawn) for start in counts} == counts
    assert {"sp__/a_b", "sp__/a-b", "sp__/manifest", "orders/landed", "my_shop/export"} <= drawn.keys()
    assert (len(drawn["orders/landed"].parent_keys), len(drawn["my_shop/export"].parent_keys)) == (
        len(ODD),
        4,
    )
    result = materialize(defs, instance)
    assert result.success
    assert materialized(result) == {name for name, node in drawn.items() if node.is_materializable}


def test_a_translator_may_change_every_key(project, instance):
    class Prefixing(FiledgeTranslator):
        def get_asset_spec(self, data):
            return data.spec.replace_attributes(key=data.spec.key.with_prefix("raw"), group_name=data.role)

    link(project, ("nightly/billing/write", "orders/landed"), ("orders/items", "app/connector"))
    defs = load_definitions(project.file, translator=Prefixing())
    assert edges(defs) == {(f"raw/{up}", f"raw/{down}") for up, down in edges(definitions(project))}
    assert nodes(defs)["raw/rag/manuals"].group_name == "database"
    result = materialize(defs, instance)
    assert (result.success, project.ids(), project.ids("orders")) == (True, [1], [1])
    assert materialized(result) == {name for name, node in nodes(defs).items() if node.is_materializable}


def test_the_graph_is_drawn_without_its_audit(project):
    project.set(audit_db_url=f"postgresql://postgres:s3cret-word@127.0.0.1:{free_port()}/audit")
    assert nodes(definitions(project)).keys() >= {
        "orders/items",
        "source/postgres/public.orders",
        "rag/manuals",
    }
