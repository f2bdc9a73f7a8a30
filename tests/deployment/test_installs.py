"""Installed outside the checkout, `init` and `dagster asset materialize` do the main job."""

import json
import sys
import tomllib
import zipfile

import pytest

from tests.support.checkout import call, copy_checkout
from tests.support.deployment import home
from tests.support.tools import CONDA, ROOT, program
from tests.support.zone import BIN, event, put, rows_csv


@pytest.fixture
def checkout(tmp_path):
    program("python", CONDA)  # Where `make tools` has run, packages can be fetched too.
    return copy_checkout(tmp_path / "checkout")


def install(tmp_path, python, *requirements):
    call(BIN / "uv", "venv", "--python", python, "env", cwd=tmp_path)
    call(BIN / "uv", "pip", "install", "--python", "env/bin/python", *requirements, cwd=tmp_path)
    return tmp_path / "env/bin"


def do_the_main_job(tmp_path, programs):
    project = tmp_path / "mine"
    put(project / "drops/a.csv", rows_csv(1, 2))
    put(project / "drops/a.csv.manifest.json", event(record_count=2))
    call(programs / "filedge-dagster", "init", "drops", cwd=project)
    put(project / "drops/bare.csv", rows_csv(3))
    materialize = programs / "dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*"
    first = call(*materialize, cwd=project, check=False, DAGSTER_HOME=home(tmp_path))
    assert (first.returncode, "manifest_missing" in first.stderr) == (1, True), first.stderr[-3000:]
    call(*materialize, cwd=project, DAGSTER_HOME=home(tmp_path))
    record = json.loads(call(programs / "filedge-dagster", "lineage", "a.csv", "--json", cwd=project).stdout)
    assert (record["state"], record["row_count"]) == ("COMMITTED", 2)
    call(programs / "filedge-dagster", "export-audit", "--output", "audit.html", cwd=project)
    return project


def test_the_wheel_on_the_newest_python_without_extras(tmp_path, checkout):
    call(BIN / "uv", "build", "--wheel", cwd=checkout)
    (wheel,) = (checkout / "dist").glob("*.whl")
    assert "filedge_dagster/py.typed" in zipfile.ZipFile(wheel).namelist()
    programs = install(tmp_path, CONDA / "python", wheel, "--constraint", ROOT / "requirements/dev.txt")
    project = do_the_main_job(tmp_path, programs)
    refused = call(programs / "filedge-dagster", "verify", "s3://bucket/x", cwd=project, check=False)
    assert (refused.returncode, "[s3]" in refused.stderr) == (2, True)


def test_a_git_url_with_the_oldest_dagster(tmp_path, checkout):
    git = program("git"), "-c", "user.name=filedge-dagster", "-c", "user.email=tests@example.org"
    for words in (["init"], ["add", "."], ["commit", "--message", "Copy the checkout"]):
        call(*git, *words, cwd=checkout)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [line.split(",")[0].replace(">=", "==") for line in dependencies if line.startswith("dagster")]
    programs = install(tmp_path, sys.executable, f"git+{checkout.as_uri()}", *oldest)
    assert oldest[0].partition("==")[2] in call(programs / "dagster", "--version", cwd=tmp_path).stdout
    do_the_main_job(tmp_path, programs)
    shop = checkout / "examples/shop/demo.py"
    assert (
        "orders: 60 rows" in call(programs / "python", shop, cwd=checkout, DAGSTER_HOME=home(tmp_path)).stdout
    )
