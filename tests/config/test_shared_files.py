"""Projects that teams share, or change for a test: defaults, include, variables and overrides."""

import re

import dagster as dg
import pytest
import yaml

from filedge_dagster import PipelineResource, Project, load_project
from filedge_dagster.core.errors import ConfigError
from tests.support.tools import ROOT
from tests.support.zone import COLUMNS, put, rows_csv


def feed(table, **keys):
    return {"dir": "in", "format": "csv", "dest_table": table, "columns": COLUMNS, **keys}


def duckdb(path):
    return {"type": "duckdb", "path": path}


@pytest.fixture
def load(tmp_path):
    def load(settings, files={}, **overrides):  # noqa: B006
        for name, keys in (files | {"filedge.yaml": settings}).items():
            put(tmp_path / name, yaml.safe_dump(keys))
        return load_project(tmp_path / "filedge.yaml", overrides=overrides)

    return load


def test_defaults_reach_the_kinds_that_take_them_and_an_entry_wins(load):
    defaults = {"format": "csv", "columns": COLUMNS, "owners": ["team:a"], "tags": {"tier": 1, "zone": "raw"}}
    own = {"dir": "in", "dest_table": "t", "owners": ["team:b"], "tags": {"tier": 2}}
    project = load({"defaults": defaults, "pipelines": {"p": own}, "moose": {"m": {"dir": "app"}}})
    p, m = project.entries.values()
    assert (p.format, p.owners, p.tags) == ("csv", ("team:b",), {"tier": "2", "zone": "raw"})
    assert (m.owners, m.tags) == (("team:a",), {"tier": "1", "zone": "raw"})


@pytest.mark.parametrize(
    ("defaults", "words"),
    [
        ({"onwers": []}, "defaults: unknown key 'onwers'. Did you mean 'owners'"),
        ({"owners": ["ann"]}, "defaults.owners.0: 'ann' is not an email address"),
        ({"connector": duckdb("x")}, "defaults.connector: put it at the top level"),
        ({"dest_table": "t"}, "each entry needs its own"),
        (["format"], "defaults: must hold keys"),
    ],
)
def test_a_wrong_default_is_not_blamed_on_an_entry(load, defaults, words):
    with pytest.raises(ConfigError, match=words):
        load({"defaults": defaults, "pipelines": {"p": feed("t")}})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"owners": ["payments"]}, "owners.0: 'payments' is not an email address, or team:NAME"),
        ({"tags": {"cost centre": "1"}}, "'cost centre' is not a tag's key"),
        ({"tags": {"team": "a b"}}, "tags.team: 'a b' is not a tag's value"),
        ({"tags": {"dagster/x": "1"}}, "keeps for itself"),
        ({"group_name": "raw-data"}, "group_name: 'raw-data' is not a group name"),
        ({"pool": "the warehouse"}, "pool: 'the warehouse' is not a pool name"),
        ({"asset_key": "raw//t"}, "asset_key: 'raw//t' is not an asset key"),
        ({"asset_key": "raw/t", "dest_table": None}, "there is no dest_table"),
        ({"deps": ["my fetcher"]}, "deps.0: 'my fetcher' is not an asset key"),
        ({"run_tags": {"a b": 1}}, "is not a tag's key"),
        ({"sensor_status": "paused"}, "sensor_status: Input should be 'running' or 'stopped'"),
    ],
)
def test_a_bad_platform_key_is_refused_with_its_cause(load, keys, words):
    with pytest.raises(ConfigError, match=f"filedge.yaml: pipelines.p.*{words}"):
        load({"pipelines": {"p": feed("t", **keys)}})


def test_what_only_dagster_shows_is_no_reason_to_retry_failed_files(load):
    def fingerprint(column, **keys):
        return (
            load({"pipelines": {"p": feed("t", columns=[COLUMNS[0] | column], **keys)}})
            .entry("p")
            .fingerprint()
        )

    described = fingerprint({"description": "Key", "privacy_tags": ["pii"]}, owners=["team:a"], pool="x")
    assert fingerprint({}) == described != fingerprint({"type": "string"})


def test_an_included_file_has_its_own_folder_and_defaults(load, tmp_path):
    north = {
        "defaults": {"owners": ["team:north"]},
        "limits": {"nesting": 7},
        "sensor_status": "stopped",
        "pipelines": {"n": {"config": "pipeline.yaml"}},
        "alerts": [{"to": ["json://127.0.0.1/north"]}],
    }
    south = {
        "pipelines": {"s": feed("s", connector=duckdb("own.db"))},
        "links": [{"from": "n/n", "to": "s/s"}],
    }
    files = {"teams/north/f.yaml": north, "teams/north/pipeline.yaml": feed("n"), "teams/south/f.yaml": south}
    main = {"include": ["teams/*/f.yaml"], "defaults": {"owners": ["team:all"], "pool": "p"}}
    project = load(main | {"limits": {"line_bytes": 99}}, files)
    n, s = project.entries.values()
    assert (n.dir, n.connector.path) == (f"{tmp_path}/teams/north/in", f"{tmp_path}/var/warehouse.duckdb")
    assert (n.owners, n.pool, n.sensor_status) == (("team:north",), "p", "stopped")
    assert (n.limits.nesting, n.limits.line_bytes, s.limits.nesting) == (7, 99, 100)
    assert (s.owners, s.sensor_status) == (("team:all",), "running")
    assert s.connector.path == f"{tmp_path}/teams/south/own.db"
    assert (len(project.links), len(project.alerts)) == (1, 1)
    assert project.file_of("s") == tmp_path / "teams/south/f.yaml"


def test_a_file_without_entries_lends_its_settings_to_all_that_include_it(load, tmp_path):
    base = {"connector": duckdb("w.db"), "defaults": {"pool": "p"}, "alerts": [{"to": ["json://127.0.0.1"]}]}
    teams = {f"{n}/f.yaml": {"include": "../shared/base.yaml", "pipelines": {n: feed(n)}} for n in "ab"}
    project = load({"include": list(teams)}, teams | {"shared/base.yaml": base})
    assert {(e.pool, e.connector.path) for e in project.entries.values()} == {
        ("p", f"{tmp_path}/shared/w.db")
    }
    assert len(project.alerts) == 1
    tried = load({"include": list(teams)}, connector=duckdb("test.db"), alerts=[])
    assert ({e.connector.path for e in tried.entries.values()}, tried.alerts) == ({f"{tmp_path}/test.db"}, ())


@pytest.mark.parametrize(
    ("team", "words"),
    [
        ({"include": ["../filedge.yaml"]}, r"team/f.yaml: include: .* circle: .*filedge.yaml → .*f.yaml → "),
        ({"include": ["gone.yaml"]}, r"team/f.yaml: include: no file matches .*team/gone.yaml"),
        ({"moose": {"p": {"dir": "x"}}}, r"team/f.yaml: moose.p: too like .* 'p' in .*filedge.yaml"),
        ({"pipelines": {"q": feed("q", formt="csv")}}, r"team/f.yaml: pipelines.q: unknown key 'formt'"),
        ({"defaults": {"pool": "a b"}}, r"team/f.yaml: defaults.pool"),
        ({"links": [{"from": "a"}]}, r"team/f.yaml: links.0.to: needed"),
        ({"pipelines": {"q": feed("t")}}, "p and q both write"),
        ({"pipelines": {"q": feed("q")}, "connector": duckdb("w.db")}, r"team/f.yaml: connector: differs"),
    ],
)
def test_a_fault_in_an_included_file_names_that_file(load, team, words):
    main = {"include": ["team/f.yaml"], "connector": duckdb("w.db"), "pipelines": {"p": feed("t")}}
    with pytest.raises(ConfigError, match=words):
        load(main, {"team/f.yaml": team})


def test_a_variable_is_needed_only_by_what_reads_its_key(zone):
    production = {"audit_db_url": "${NO_AUDIT}", "connector": {"type": "postgres", "url": "${NO_WAREHOUSE}"}}
    other = feed("other", dir="${NO_BUCKET}", storage_options={"key": "${NO_KEY}"})
    zone.set(
        **production, alerts=[{"to": ["${NO_SLACK}"]}], pipelines=zone.settings["pipelines"] | {"b": other}
    )
    sample = zone.drop("a.csv", rows_csv(1, 2))
    assert [zone.call("validate", sample, "--name", name).exit_code for name in ("orders", "b")] == [0, 0]
    refused = zone.call("run", "orders")
    assert (refused.exit_code, "NO_AUDIT is not set" in refused.output) == (2, True)
    zone.set(audit_db_url="sqlite:///audit.db", alerts=[])
    refused = zone.call("run", "orders")
    assert (refused.exit_code, "NO_WAREHOUSE is not set" in refused.output) == (2, True)
    assert zone.call("status").exit_code == 0
    assert not (zone.root / "var").exists()
    zone.set(connector=zone.connector)
    assert (zone.call("run", "orders").exit_code, zone.ids()) == (0, [1, 2])
    assert "NO_BUCKET is not set" in zone.call("run", "b").output


@pytest.mark.parametrize("how", ["overrides", "model_copy", "model_dump"])
def test_a_changed_project_loads_where_it_says(zone, how):
    zone.drop("a.csv", rows_csv(1, 2))
    scratch = {"audit_db_url": f"sqlite:///{zone.root}/t.db", "connector": duckdb(f"{zone.root}/t.duckdb")}
    original = load_project(zone.file)
    assert original.entry("orders").connector.path.endswith("warehouse.duckdb")
    project = {
        "overrides": lambda: load_project(zone.file, overrides=scratch),
        "model_copy": lambda: original.model_copy(update=scratch),
        "model_dump": lambda: Project(**original.model_dump(exclude_unset=True) | scratch),
    }[how]()
    assert PipelineResource(project=project, name="orders").run()["rows_committed"] == 2
    assert {path.name for path in zone.root.glob("*.*db")} == {"t.db", "t.duckdb"}


def test_a_change_is_checked(zone):
    with pytest.raises(ConfigError, match="overrides: unknown key 'conector'"):
        load_project(zone.file, overrides={"conector": {}})
    with pytest.raises(ConfigError, match="audit_db_url: must be"):
        load_project(zone.file).model_copy(update={"audit_db_url": "audit.db"})


def test_dagsters_variables_work_wherever_text_does(monkeypatch):
    for name, value in {"A_TABLE": "t", "A_URL": "postgresql:///w", "A_SECRET": "${x}", "A_CAP": "5"}.items():
        monkeypatch.setenv(name, value)
    keys = {"storage_options": {"k": {"secret": dg.EnvVar("A_SECRET")}}, "retry_cap": dg.EnvVar.int("A_CAP")}
    project = Project(
        audit_db_url=dg.EnvVar("NO_AUDIT"),
        connector={"type": "postgres", "url": dg.EnvVar("A_URL")},
        alerts=[{"to": (dg.EnvVar("A_URL"),)}],
        defaults=keys,
        pipelines={"p": feed(dg.EnvVar("A_TABLE"), deps=[dg.AssetKey(["my", "fetch"])])},
    )
    entry = project.entry("p")
    assert (entry.dest_table, entry.retry_cap, entry.deps) == ("t", 5, ("my/fetch",))
    assert entry.storage_options == {"k": {"secret": "${x}"}}
    assert entry.connector.url == project.alerts[0].to[0] == "postgresql:///w"
    with pytest.raises(ConfigError, match="NO_AUDIT is not set"):
        print(project.audit_db_url)
    with pytest.raises(ConfigError, match="NO_TABLE is not set"):
        Project(pipelines={"p": feed(dg.EnvVar("NO_TABLE"))})


def test_the_manuals_pytest_example_passes_and_touches_nothing_else(tmp_path, monkeypatch):
    page = (ROOT / "docs/how-to/test-a-config.md").read_text()
    config, example = re.findall(r"```(?:yaml|python)\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(put(tmp_path / "checkout/filedge.yaml", config).parent)
    exec(example, names := {})
    for name in ("test_a_good_file_loads", "test_a_bad_file_is_refused"):
        (tmp_path / name).mkdir()
        names[name](tmp_path / name)
    assert [path.name for path in (tmp_path / "checkout").iterdir()] == ["filedge.yaml"]
