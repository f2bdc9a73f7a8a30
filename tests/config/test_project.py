import json

import jsonschema
import pytest
import yaml

from filedge_dagster import load_project
from filedge_dagster.config.schema import project_schema
from filedge_dagster.core.errors import ConfigError
from tests.support.tools import ROOT

PIPELINE = {"dir": "in", "format": "csv", "dest_table": "t", "columns": [{"source": "a", "type": "string"}]}


def load(tmp_path, settings):
    text = settings if isinstance(settings, str) else yaml.safe_dump(settings)
    (tmp_path / "filedge.yaml").write_text(text)
    return load_project(tmp_path / "filedge.yaml")


def test_paths_start_at_the_file_and_defaults_reach_the_entries(tmp_path):
    pipeline = {**PIPELINE, "limits": {"nesting": 7}}
    project = load(tmp_path, {"pipelines": {"p": pipeline}, "limits": {"line_bytes": 99}, "rivet": None})
    entry = project.entry("p")
    assert project.audit_db_url == f"sqlite:///{tmp_path}/var/audit.db"
    assert (entry.dir, entry.connector.path) == (f"{tmp_path}/in", f"{tmp_path}/var/warehouse.duckdb")
    assert (entry.limits.nesting, entry.limits.line_bytes) == (7, 99)


def test_a_pipeline_can_include_a_filedge_config_and_override_it(tmp_path):
    (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump({**PIPELINE, "retry_cap": 5, "batch_size": 10}))
    entry = load(tmp_path, {"pipelines": {"p": {"config": "pipeline.yaml", "dest_table": "u"}}}).entry("p")
    assert (entry.retry_cap, entry.dest_table) == (5, "u")


def test_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "a: b")
    project = load(tmp_path, {"moose": {"m": {"dir": "${PLACE}/${NOT_SET_HERE:-c}/$${PLACE}"}}})
    assert project.entry("m").dir == f"{tmp_path}/a: b/c/${{PLACE}}"
    with pytest.raises(ConfigError, match="NOT_SET_HERE is not set"):
        load(tmp_path, {"moose": {"m": {"dir": "${NOT_SET_HERE}"}}}).entry("m").dir  # noqa: B018


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"write_mod": "cdc"}, "pipelines.p: unknown key 'write_mod'. Did you mean 'write_mode'"),
        ({"write_mode": "merge"}, "pipelines.p.write_mode"),
        ({"write_mode": "cdc"}, "cdc: needed"),
        ({"columns": [{"source": "a", "type": "int"}]}, "Did you mean 'integer'"),
        ({"columns": []}, "columns: needed"),
        ({"connector": {"type": "databricks", "catalog": "x"}}, "reached through Delta Lake.*USING DELTA"),
        ({"connector": {"type": "deltta"}}, "Did you mean 'delta'"),
        (
            {"connector": {"type": "delta", "url": "s3://me:pw@bucket/x"}},
            "Put credentials in storage_options",
        ),
        ({"connector": {"type": "duckdb"}}, "needs the path"),
        ({"expect_every": "hourly"}, "expect_every"),
        ({"file_pattern": "../*"}, "must stay below"),
        ({"reconcile_schedule": "nightly"}, "reconcile_schedule"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, change, words):
    with pytest.raises(ConfigError, match=words):
        load(tmp_path, {"pipelines": {"p": PIPELINE | change}})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("moose: {a: {dir: x}}\nmoose: {}", "line 2, column 1: the key 'moose' repeats"),
        ("moose: {a-b: {dir: x}}\nprecept: {a_b: {dir: x}}", "too like"),
        ("- a list", "must hold keys"),
        ("audit_db_url: mysql://me:hunter2@db/x", "audit_db_url: must be"),
        ("audit_db_url: [postgresql://me:hunter2@db/x", "line 2"),
        ("alerts: [{to: 'slack://hunter2', sourcs: []}]", "Did you mean 'sources'"),
    ],
)
def test_a_wrong_file_is_explained_without_its_secrets(tmp_path, text, words):
    with pytest.raises(ConfigError, match=words) as raised:
        load(tmp_path, text)
    assert "hunter2" not in str(raised.value)


def test_two_entries_cannot_share_a_table(tmp_path):
    with pytest.raises(ConfigError, match="p and q both write"):
        load(tmp_path, {"pipelines": {"p": PIPELINE, "q": PIPELINE | {"dest_table": "T"}}})


def test_tables_of_one_name_in_two_databases_are_fine(tmp_path):
    first, second = ({"connector": {"type": "postgres", "url": f"postgresql:///{name}"}} for name in "ab")
    assert len(load(tmp_path, {"pipelines": {"p": PIPELINE | first, "q": PIPELINE | second}}).entries) == 2


def test_the_published_schema_is_current_and_takes_the_examples():
    schema = json.loads((ROOT / "docs/filedge.schema.json").read_text())
    assert schema == project_schema(), "run: filedge-dagster schema > docs/filedge.schema.json"
    for name in ("shop", "flights", "own_assets"):
        jsonschema.validate(yaml.safe_load((ROOT / "examples" / name / "filedge.yaml").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"pipelines": {"p": PIPELINE | {"formt": "csv"}}}, schema)
