"""The Component, in a user's own `dg` project."""

import json
import os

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
    assert set(FiledgeComponent.model_fields) == {"project", *Project.model_fields}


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
