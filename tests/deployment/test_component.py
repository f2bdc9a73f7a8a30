"""The Component, in a user's own `dg` project."""

import json
import os

import dagster
import duckdb
import pytest
import yaml

from filedge_dagster import FiledgeComponent, Project
from tests.support.checkout import call
from tests.support.deployment import home, served_keys, serving
from tests.support.tools import free_port, wait_for
from tests.support.zone import BIN, COLUMNS, event, put, rows_csv

PYPROJECT = """
[project]
name = "mine"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "mine"
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg

defs = dg.load_from_defs_folder(project_root=Path(__file__).parent.parent)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home(tmp_path)))
    monkeypatch.setenv(
        "DG_CLI_CONFIG", str(put(tmp_path / "user.toml", "[cli.telemetry]\nenabled = false\n"))
    )
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SIDE", "south")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    files = {"pyproject.toml": PYPROJECT, "mine/__init__.py": "", "mine/defs/__init__.py": ""}
    for name, content in (files | {"mine/definitions.py": DEFINITIONS}).items():
        put(tmp_path / name, content)
    return tmp_path


def pipeline(name):
    return {name: {"dir": f"in/{name}", "format": "csv", "dest_table": name, "columns": COLUMNS}}


def test_it_takes_every_key_of_the_project_file():
    assert set(FiledgeComponent.model_fields) == {"project", "include", "translation", *Project.model_fields}


def test_two_instances_are_scaffolded_checked_launched_and_served(project):
    def dg(*words, **options):
        return call(BIN / "dg", *words, cwd=project, **options)

    dg("scaffold", "defs", "filedge_dagster.FiledgeComponent", "inline")
    put(project / "filedge.yaml", yaml.safe_dump({"pipelines": pipeline("north")}))
    dg("scaffold", "defs", "filedge_dagster.FiledgeComponent", "from_file")
    dg("check", "yaml")

    inline = project / "mine/defs/inline/defs.yaml"
    document = yaml.safe_load(inline.read_text())
    put(
        inline,
        yaml.safe_dump(document | {"attributes": {"pipelines": {"south": {"dir": "x", "formt": "csv"}}}}),
    )
    refused = dg("check", "yaml", check=False)
    assert (refused.returncode, "formt" in refused.stdout) == (1, True)

    templated = {"pipelines": {"south": pipeline("south")["south"] | {"dir": "in/{{ env.SIDE }}"}}}
    put(inline, yaml.safe_dump(document | {"attributes": templated}))
    for name in ("north", "south"):
        put(project / f"in/{name}/a.csv", rows_csv(1, 2))
        put(project / f"in/{name}/a.csv.manifest.json", event())
    dg("launch", "--assets", "*")
    with duckdb.connect(project / "var/warehouse.duckdb") as warehouse:
        assert [len(warehouse.table(name)) for name in ("north", "south")] == [2, 2]

    with serving(project, "dg", "dev", "--host", "127.0.0.1", "--port", port := free_port()):
        keys = wait_for(lambda: served_keys(port), "dg dev", 240)
    assert keys == ["north/landed", "north/north", "source/api/shop", "south/landed", "south/south"]


def test_instances_that_describe_a_shared_source_differently_still_load(project):
    for name in ("north", "south"):
        owners = {"assets": [{"target": "*", "attributes": {"owners": [f"team:{name}"]}}]}
        document = {"type": "filedge_dagster.FiledgeComponent", "attributes": {"pipelines": pipeline(name)}}
        put(project / f"mine/defs/{name}/defs.yaml", yaml.safe_dump(document | {"post_processing": owners}))
        put(project / f"in/{name}/a.csv", rows_csv(1))
        put(project / f"in/{name}/a.csv.manifest.json", event())
    call(BIN / "dg", "launch", "--assets", "*", cwd=project)
    listed = json.loads(call(BIN / "dg", "list", "defs", "--json", cwd=project).stdout)
    (source,) = (asset for asset in listed["assets"] if asset["asset_key"] == "source/api/shop")
    assert source["group_name"] == "sources"


def test_scaffolded_instances_load_side_by_side_and_take_a_translation(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    alerts = [{"to": ["json://127.0.0.1:9"]}]
    put(project / "filedge.yaml", yaml.safe_dump({"pipelines": pipeline("north"), "alerts": alerts}))
    for name in ("first", "second"):
        call(BIN / "dg", "scaffold", "defs", "filedge_dagster.FiledgeComponent", name, cwd=project)
    put(project / "teams/east.yaml", yaml.safe_dump({"pipelines": pipeline("east")}))
    attributes = {
        "include": ["teams/*.yaml"],
        "defaults": {"tags": {"tier": 1}},
        "pipelines": pipeline("south"),
        "alerts": alerts,
        "sensor_status": "stopped",
        "translation": {"key_prefix": "raw", "group_name": "{{ entry }}_{{ role }}"},
    }
    document = {"type": "filedge_dagster.FiledgeComponent", "attributes": attributes}
    file = put(project / "mine/defs/third/defs.yaml", yaml.safe_dump(document))
    defs = dagster.load_from_defs_folder(project_root=project)
    dagster.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    assert specs.keys() >= {"north/north", "second/landed", "raw/east/east", "raw/south/south"}
    assert (project / "landing/second").is_dir()
    table = specs["raw/south/south"]
    assert (table.group_name, table.tags["tier"]) == ("south_table", "1")
    assert [dep.asset_key.to_user_string() for dep in table.deps] == ["raw/south/landed"]
    places = {(r.file_path, r.line_number) for r in table.metadata["dagster/code_references"].code_references}
    assert (str(file), file.read_text().splitlines().index("    south:") + 1) in places
    statuses = {sensor.name: sensor.default_status.name for sensor in defs.sensors if "alerts" in sensor.name}
    assert statuses == {"filedge_alerts": "RUNNING", "filedge_alerts_third": "STOPPED"}
