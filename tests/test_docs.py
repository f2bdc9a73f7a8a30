"""The manual's snippets run, its links lead somewhere, and it leaves out no key or code."""

import ast
import re
import shlex
import subprocess
import sys
import textwrap

import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster import FiledgeComponent, load_project
from filedge_dagster.cli import COMMANDS, cli
from filedge_dagster.config.schema import project_schema
from tests.support.checkout import call, copy_checkout
from tests.support.tools import ROOT, program
from tests.support.zone import COLUMNS, event, put, rows_csv

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
PIPELINE = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS}
ELSEWHERE = "<!-- not run -->"
"""Marks the next snippet as one for software that the tests do not have."""


def snippets(*languages):
    found = []
    for page in PAGES:
        for match in re.finditer(rf"({ELSEWHERE}\n)? *```(\w*)\n(.*?)\n *```", page.read_text(), re.DOTALL):
            if match[2] in languages and not match[1]:
                found.append(pytest.param(textwrap.dedent(match[3]), id=f"{page.stem}-{len(found)}"))
    return found


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """The example project after its first run, beside the files that other pages speak of."""
    root = copy_checkout(tmp_path / "checkout") / "examples/shop"
    monkeypatch.chdir(root)
    call(sys.executable, "land.py", cwd=root)
    for path in root.rglob("var/landing/*/*"):
        put(path, path.read_bytes())
    CliRunner().invoke(cli, ["run"])
    put(root / "orders.csv", rows_csv(1))
    put(root / "landing/a.csv", rows_csv(1))
    put(root / "incoming/a.csv", rows_csv(1))
    put(root / "incoming/a.csv.manifest.json", event())
    put(root / "pipeline.yaml", yaml.safe_dump(PIPELINE | {"connector": {"type": "sqlite", "path": "t.db"}}))
    return root


@pytest.mark.parametrize("text", snippets("yaml"))
def test_yaml_is_a_valid_project_or_part_of_one(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)", text):
        monkeypatch.setenv(name, "postgresql://db/name")
    keys = yaml.safe_load(text)
    if "attributes" in keys:
        assert FiledgeComponent(**keys["attributes"]).project
        return
    if not keys.keys() <= project_schema()["properties"].keys():
        keys = {"pipelines": {"part": PIPELINE | keys}}
    put(tmp_path / "pipeline.yaml", yaml.safe_dump(PIPELINE))
    assert load_project(put(tmp_path / "filedge.yaml", yaml.safe_dump(keys))).audit_db_url


@pytest.mark.parametrize("text", snippets("python"))
def test_python_runs(text, shop):
    names = {}
    exec(text, names)
    if "defs" in names:
        assert names["defs"].resolve_asset_graph().get_all_asset_keys()


@pytest.mark.parametrize("text", [s for s in snippets("sh") if "filedge-dagster " in s.values[0]])
def test_commands_run(text, shop, monkeypatch):
    if " init " in text:
        for name in ("filedge.yaml", "var/audit.db"):
            (shop / name).unlink()
    for line in (line for line in text.splitlines() if line.startswith("filedge-dagster ")):
        done = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert done.exit_code == int("# exits 1" in line), f"{line}\n{done.output}"


def test_every_snippet_says_its_language():
    assert snippets("", "console", "bash") == []


def test_make_targets_exist():
    targets = set(re.findall(r"(?:^|`)make ([a-z]+)", MANUAL, re.MULTILINE))
    assert {"demo", "test"} <= targets
    subprocess.run([program("make"), "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_key_and_command_is_documented():
    schema = project_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    assert {word for word in (*keys, *COMMANDS) if not re.search(rf"[`{{ .]{word}[`: ]", MANUAL)} == set()


def test_the_runbook_has_every_code():
    makers = re.compile(r"(BadInput|Unavailable|Finding\.\w+|\.error|\.warning|\.refuse|\._fault|Gap)$")
    of_commands = {"malformed_quarantine", "no_columns"}
    codes = {
        node.args[0].value
        for source in ROOT.glob("filedge_dagster/**/*.py")
        for node in ast.walk(ast.parse(source.read_text()))
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
        if makers.search(ast.unparse(node.func))
        and re.fullmatch(r"[a-z]+(_[a-z]+)+", str(node.args[0].value))
    }
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert len(codes) > 60
    assert {code for code in codes - of_commands if f"`{code}`" not in runbook} == set()
