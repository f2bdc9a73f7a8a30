"""Precept, Moose and corpus entries in Dagster: whose fault is whose, and what each page shows."""

import json
import shutil
import time
from contextlib import contextmanager
from unittest.mock import patch

import dagster as dg
import pytest

from filedge_dagster.storage.local import LocalFolder
from tests.support import corpus, moose, precept
from tests.support.deployment import definitions, materialize, shown_check
from tests.support.site import Site, unhappy
from tests.support.zone import put


@pytest.fixture
def site(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Site(tmp_path, instance)


def observed(site, key, *names):
    """These metadata values of each observation, oldest first."""
    records = site.instance.fetch_observations(dg.AssetKey.from_user_string(key), 100, ascending=True).records
    return [tuple(record.asset_observation.metadata[name].value for name in names) for record in records]


def causes(site, key, check="verified"):
    return " ".join(row["cause"] for row in shown_check(site.instance, key, check).metadata["findings"].value)


def later(seconds):
    return patch("time.time", return_value=time.time() + seconds)


@contextmanager
def opening():
    """The names of the files that are opened in landing folders."""
    paths, original = set(), (LocalFolder.open, LocalFolder.read)
    with (
        patch.object(LocalFolder, "open", lambda self, path: paths.add(path) or original[0](self, path)),
        patch.object(
            LocalFolder, "read", lambda self, path, n: paths.add(path) or original[1](self, path, n)
        ),
    ):
        yield paths


def two_workflows(site):
    site.configure("precept")
    precept.write(site.there, precept.manifest("good", workflow="sound"))
    return precept.write(site.there, precept.manifest("bad", workflow="other"))


def two_databases(site):
    site.configure("corpora")
    corpus.write(site.there, stem="sound")
    return corpus.write(site.there, stem="other")


FAULTS = {
    "failed run": (
        two_workflows,
        lambda path: precept.write(path.parents[1], precept.manifest("new", 1, "failed", "other", day=2)),
    ),
    "cut manifest": (two_workflows, lambda path: put(path, path.read_text()[:400])),
    "empty rerun": (two_workflows, lambda path: put(path.with_name("attempt-2.json"), "")),
    "cut table": (two_databases, lambda path: put(path, path.read_text()[:-30])),
    "lost yaml": (two_databases, lambda path: path.with_suffix(".yaml").unlink()),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_broken_one_of_two_fails_whichever_is_selected(site, fault):
    build, damage = FAULTS[fault]
    damage(build(site))
    site.reload()
    sound, other = (materialize(site.defs, site.instance, key) for key in ("it/sound", "it/other"))
    assert (sound.success, unhappy(sound)) == (True, {})
    assert (other.success, unhappy(other)) == (False, {"other verified": "ERROR"})
    assert unhappy(materialize(site.defs, site.instance)) == {"other verified": "ERROR"}


@pytest.mark.parametrize("fault", ["failed run", "cut table"])
@pytest.mark.parametrize("by_sensor", [True, False])
def test_a_run_that_fails_leaves_no_sound_asset_unmaterialized(site, fault, by_sensor):
    """Dagster would show that asset as failed until its next materialization."""
    build, damage = FAULTS[fault]
    path = build(site)
    site.materialize()
    damage(path)
    result = site.work() if by_sensor else site.materialize()
    made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert (result.success, unhappy(result)) == (by_sensor, {"other verified": "ERROR"})
    assert {"it/manifest", "it/sound"} <= made or (made == {"it/manifest"} and by_sensor)
    assert "it/other" not in made


def test_assets_below_a_sound_workflow_run_beside_a_failed_one(site):
    @dg.asset(deps=[["it", "sound", "write"]])
    def report():
        return 1

    FAULTS["failed run"][1](two_workflows(site))
    result = materialize(definitions(site.zone, report), site.instance)
    assert (result.output_for_node("report"), unhappy(result)) == (1, {"other verified": "ERROR"})


@pytest.mark.parametrize("section", ["precept", "corpora"])
def test_a_failure_that_the_graph_lacks_is_on_the_manifests_check_until_a_reload(site, section):
    site.configure(section)
    if section == "precept":
        precept.write(site.there, precept.manifest("good", workflow="sound"))
        site.materialize()
        precept.write(site.there, precept.manifest(state="failed", workflow="new"))
    else:
        corpus.write(site.there, stem="sound")
        site.materialize()
        corpus.write(site.there, stem="new", documents=9)
    assert unhappy(site.work()) == {"manifest verified": "ERROR"}
    site.reload()
    assert unhappy(site.work()) == {"new verified": "ERROR"}


def test_a_file_that_names_no_workflow_reddens_none(site):
    two_workflows(site)
    put(site.there / "stray/attempt-1.json", "{")
    assert unhappy(site.materialize()) == {"manifest verified": "ERROR"}


def test_a_check_does_not_pass_once_its_manifests_are_gone(site):
    path = two_workflows(site)
    site.materialize()
    shutil.rmtree(path.parent)
    assert unhappy(site.work()) == {"other verified": "WARN"}
    assert "reload the code location" in causes(site, "it/other")


def test_each_attempt_is_shown_once_and_no_materialization_says_completed(site):
    site.configure("precept")
    precept.write(site.there, precept.manifest())
    site.materialize()
    precept.write(site.there, precept.manifest("run-2", state="failed", day=2))
    precept.write(site.there, precept.manifest("run-2", attempt=2, day=2))
    assert unhappy(site.work()) == {}
    precept.write(site.there, precept.manifest("run-3", state="cancelled", day=3))
    assert not site.work().success
    site.materialize()
    assert observed(site, "it/billing", "run_id", "state") == [("run-2", "failed"), ("run-3", "cancelled")]
    assert site.history("it/billing", "run_id", "attempt") == [("run-1", 1), ("run-2", 2)]
    assert site.history("source/sftp/meter_drop", "run_id", "files") == [
        (run, ["drop/meters.csv"]) for run in ("run-1", "run-2")
    ]
    assert "state" not in site.facts("it/billing")
    assert site.facts("it/manifest")["workflows"].records[0].data["state"] == "cancelled"


def with_columns(run, day, **columns):
    document = precept.manifest(run, day=day)
    for node in ("read", "write"):
        schema = [{"name": name, "type": kind} for name, kind in columns.items()]
        precept.node(document, node).update(model=None, schema=schema)
    return document


def test_a_write_whose_columns_change_warns_until_its_next_write(site):
    site.configure("precept")
    precept.write(site.there, with_columns("a", 1, id="INT", kwh="INT", note="TEXT"))
    precept.write(site.there, with_columns("b", 2, note="TEXT", id="INT", kwh="INT"))
    assert unhappy(site.materialize()) == {}
    precept.write(site.there, with_columns("c", 3, id="INT", kwh="DOUBLE", on="DATE"))
    result = site.work()
    assert (result.success, unhappy(result)) == (True, {"billing verified": "WARN"})
    facts = site.facts("it/billing/write")
    assert facts["schema_changes"] == [
        "added on (DATE)",
        "removed note (TEXT)",
        "changed kwh from INT to DOUBLE",
    ]
    assert {row.data["first_node"] for row in facts["column_origins"].records} == {"read"}
    assert (facts["sources"], list(site.zone.findings())) == (["sftp/meter_drop"], ["schema_changed"])
    precept.write(site.there, with_columns("d", 4, id="INT", kwh="DOUBLE", on="DATE"))
    assert unhappy(site.work()) == {}


@pytest.mark.parametrize("build", [two_workflows, two_databases])
def test_a_silent_producer_warns_on_the_manifests_check(site, build):
    build(site)
    site.configure("precept" if build is two_workflows else "corpora", expect_every="1h")
    assert unhappy(site.materialize()) == {}
    policy = site.defs.resolve_asset_graph().get(dg.AssetKey(["it", "sound"])).freshness_policy
    assert policy.fail_window.to_timedelta().total_seconds() == 3600
    with later(3700):
        assert site.tick() == []
        [event] = site.last.asset_events
        assert (event.asset_key.path, event.check_name, event.passed) == (
            ["it", "manifest"],
            "arrivals",
            False,
        )
        assert unhappy(site.materialize()) == {"manifest arrivals": "WARN"}


def exposed():
    document = moose.manifest()
    for kind in ("writes", "derives"):
        moose.edge(document, kind)["attrs"] = {"privacy_tags": ["pii"]}
    moose.node(document, "consumption_api")["attrs"]["auth"] = {"method": "none"}
    return document


@pytest.mark.parametrize("start", [exposed, moose.manifest])
@pytest.mark.parametrize("damage", ["{", None, json.dumps(moose.manifest() | {"edges": 1})])
def test_privacy_does_not_pass_while_the_manifest_is_broken(site, start, damage):
    site.configure("moose")
    path = moose.write(site.there, start())
    site.materialize()
    before = site.zone.findings().get("pii_exposed")
    put(path, damage) if damage else path.unlink()
    assert unhappy(site.work()) == {"manifest verified": "ERROR", "manifest privacy": "WARN"}
    assert "cannot judge" in causes(site, "it/manifest", "privacy")
    assert site.zone.findings().get("pii_exposed") == before
    moose.write(site.there, moose.manifest())
    assert unhappy(site.work()) == {}


def test_acknowledging_a_broken_manifest_clears_verified_and_not_privacy(site):
    site.configure("moose")
    put(moose.write(site.there, moose.manifest()), "{")
    site.materialize()
    site.zone.call("acknowledge", site.zone.findings()["manifest_malformed_json"]["id"], "--reason", "known")
    assert unhappy(site.work()) == {"manifest privacy": "WARN"}


def test_an_exposure_has_its_route_and_the_nodes_page_its_present_auth(site):
    site.configure("moose")
    moose.write(site.there, moose.manifest())
    site.materialize()
    api, client = (
        site.defs.resolve_asset_graph().get(dg.AssetKey(["it", n])) for n in ("consumption_api", "client")
    )
    assert "api_key" not in api.description
    assert [row.data["node"] for row in client.metadata["upstream"].records][::9] == [
        "consumption_api",
        "connector",
    ]
    moose.write(site.there, exposed())
    site.work()
    assert "Route: sync → table → materialized_view → consumption_api" in causes(
        site, "it/manifest", "privacy"
    )
    first = site.facts("it/manifest")["tagged_data"].records[0].data
    assert (first["node"], first["tags"], first["auth"]) == ("consumption_api", "pii", "none")
    moose.write(site.there, moose.manifest())
    site.work()
    site.materialize()
    methods = [auth["method"] for (auth,) in observed(site, "it/consumption_api", "auth")]
    assert methods == ["api_key", "none", "api_key"]
    assert observed(site, "it/table", "privacy_tags") == [(["pii"],), ("none",)]
    assert observed(site, "it/stream") == []


def write_half(site, ending, **keys):
    """Lands one file of a new ingestion, and returns a function that lands the other."""
    rows = [*corpus.ROWS[:3], corpus.row("new.pdf"), *keys.pop("more", ())]
    table = corpus.write(site.zone.root / "next", rows, extracted_at="2026-03-02", **keys)
    first, second = sorted((table, table.with_suffix(".yaml")), key=lambda path: path.suffix != ending)
    shutil.copy(first, site.there)
    return lambda: shutil.copy(second, site.there)


@pytest.mark.parametrize("ending", [".csv", ".yaml"])
@pytest.mark.parametrize("more", [[], [corpus.row("more.pdf")]])
def test_a_pair_that_lands_over_two_ticks_is_one_version(site, ending, more):
    site.configure("corpora")
    corpus.write(site.there, extracted_at="2026-03-01")
    site.materialize()
    finish = write_half(
        site, ending, more=more, substrate={"embeddings": {"name": "large", "vector_dim": 64}}
    )
    assert unhappy(site.work()) == {}
    finish()
    assert unhappy(site.work()) == {"manuals verified": "WARN"}
    assert site.history("it/manuals", "added", "removed") == [(4, 0), (1 + len(more), 1)]
    assert "embeddings.name went from tiny to large" in causes(site, "it/manuals")


def test_a_table_that_is_edited_alone_is_a_version_after_the_wait(site):
    site.configure("corpora")
    corpus.write(site.there, extracted_at="2026-03-01")
    site.materialize()
    finish = write_half(site, ".csv")
    assert site.zone.ask("run")["waiting"] == 1
    site.work()
    with later(61):
        site.work()
    finish()
    site.work()
    assert site.history("it/manuals", "added", "removed") == [(4, 0), (1, 1), (1, 1)]


def test_a_new_table_without_its_yaml_fails_after_the_wait(site):
    site.configure("corpora")
    site.reload()
    write_half(site, ".csv")
    assert unhappy(site.work()) == {}
    with later(61):
        assert unhappy(site.work()) == {"manifest verified": "ERROR"}


def test_precept_reads_only_the_runs_that_changed(site):
    site.configure("precept")
    rejects = precept.write_with_rejects(site.there, precept.manifest())
    precept.write(site.there, precept.manifest("run-2", state="failed", day=2))
    site.materialize()
    precept.write(site.there, precept.manifest("run-2", attempt=2, day=2))
    with opening() as paths:
        assert unhappy(site.work()) == {}
    assert paths == {"run-2/attempt-1.json", "run-2/attempt-2.json"}
    put(rejects, "")
    assert unhappy(site.work()) == {"billing verified": "ERROR"}


def test_a_corpus_reads_only_the_pairs_that_changed(site):
    site.configure("corpora")
    for day in (1, 2, 3):
        corpus.write(site.there, corpus.ROWS[:day], f"v{day}", database="db", extracted_at=f"2026-03-0{day}")
    site.materialize()
    corpus.write(site.there, corpus.ROWS, "v4", database="db", extracted_at="2026-03-04")
    with opening() as paths:
        site.reload()
        site.work()
    assert {path for path in paths if path.endswith(".csv")} == {"v4.csv"}
    assert site.history("it/db", "added") == [(1,)] * 4


def test_a_long_history_is_reported_once_to_each_instance(site):
    site.configure("precept")
    for day in range(1, 14):
        precept.write(site.there, precept.manifest(f"run-{day}", day=day))
    site.materialize()
    site.materialize()
    precept.write(site.there, precept.manifest("run-0"))
    site.work()
    assert len(site.history("it/billing/write")) == 14
    with dg.DagsterInstance.ephemeral() as site.instance:
        site.materialize()
        assert len(site.history("it/billing/write")) == 14
