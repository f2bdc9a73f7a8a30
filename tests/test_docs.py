"""The manual's snippets run, its links lead somewhere, and it leaves out no key, flag or code."""

import ast
import re
import shlex
import subprocess
import sys
import textwrap

import click
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster import FiledgeComponent, load_project
from filedge_dagster.cli import COMMANDS, cli
from filedge_dagster.config.schema import project_schema
from filedge_dagster.operations.remedies import REMEDIES
from filedge_dagster.pipeline.plan.doubts import DOUBTS as PLANNING_DOUBTS
from filedge_dagster.readers import DOUBTS as READING_DOUBTS
from tests.support.checkout import call, copy_checkout
from tests.support.tools import ROOT, program
from tests.support.zone import COLUMNS, event, put, rows_csv

README, CHANGELOG, TUTORIAL = ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "docs/tutorial.md"
PAGES = [README, CHANGELOG, *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/README.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
SOURCES = sorted(ROOT.glob("filedge_dagster/**/*.py"))
PIPELINE = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS}


def reference(*names):
    return "\n".join((ROOT / f"docs/reference/{name}.md").read_text() for name in names)


def snippets(*languages):
    """The code blocks of every page but the tutorial, which has a test of its own."""
    found = []
    for page in (page for page in PAGES if page != TUTORIAL):
        for language, text in re.findall(r" *```(\w*)\n(.*?)\n *```", page.read_text(), re.DOTALL):
            if language in languages:
                found.append(pytest.param(textwrap.dedent(text), id=f"{page.stem}-{len(found)}"))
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
        assert FiledgeComponent.model()(**keys["attributes"]).project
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


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", README.read_text())}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()


def test_paths_in_the_repository_exist():
    paths = set(re.findall(r"`((?:filedge_dagster|tests|examples|requirements)/[\w./]*)`", MANUAL))
    assert "filedge_dagster/audit/tables.py" in paths
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_the_architecture_names_every_package_and_only_paths_that_exist():
    package = ROOT / "filedge_dagster"
    named = re.findall(r"`(\w+/[\w./]*)`", (ROOT / "docs/architecture.md").read_text())
    paths = {(ROOT if path.startswith("tests/") else package) / path for path in named}
    assert {module.parent for module in package.glob("*/__init__.py")} - paths == set()
    assert {path for path in paths if not path.exists()} == set()


def test_every_key_is_documented():
    schema, text = project_schema(), reference("configuration", "limits")
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.]", text)} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    options = [p for p in cli.get_command(click.Context(cli), name).params if isinstance(p, click.Option)]
    flags = {flag for option in options if not option.hidden for flag in option.opts + option.secondary_opts}
    text = reference("commands", "init", "report")
    assert {word for word in (name, *flags) if not re.search(rf"[` ]{word}[` ]", text)} == set()


def codes_in(source):
    """Yields the codes that a module gives to an error or a finding, directly or through a constant."""
    maker = re.compile(r"(BadInput|Unavailable|[Ee]rror|warn|warning|refuse|refusal|fault|Problem|Gap)$")
    nodes = list(ast.walk(ast.parse(source.read_text())))
    constants = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if not maker.search(name) or name.endswith("setdefault"):
            continue
        for place, argument in enumerate(node.args[:2]):
            if isinstance(argument, ast.Name) and argument.id.isupper():
                argument = constants.get(argument.id)
            word = str(argument.value) if isinstance(argument, ast.Constant) else ""
            # A single word is a code only where an exception gets it before its message.
            opens_exception = name[0].isupper() and place == 0 and len(node.args) > 1
            if re.fullmatch(r"[a-z_]+", word) and ("_" in word or opens_exception):
                yield word


def codes_with_rows(text):
    """Returns the codes in the first cell of each row that has a meaning and a remedy."""
    rows = re.findall(r"^\| (.+?) \| .+? \| .+ \|$", text, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def test_every_code_has_a_remedy():
    codes = set().union(*map(codes_in, SOURCES))
    assert len(codes) > 120
    assert codes - codes_with_rows(reference("codes")) == set()


def test_the_checks_and_the_manual_have_a_remedy_for_the_same_codes():
    assert codes_with_rows(reference("codes").partition("## Commands")[0]) == REMEDIES.keys()


def test_every_documented_code_is_in_the_source():
    source = "".join(path.read_text() for path in SOURCES if path.name != "remedies.py")
    assert {code for code in codes_with_rows(reference("codes")) if f'"{code}"' not in source} == set()


def test_the_codes_that_can_be_accepted_are_listed():
    page = (ROOT / "docs/how-to/fix-a-refused-file.md").read_text()
    listed = re.findall(r"`(\w+)`", page.partition("these codes:")[2].partition("\n## ")[0])
    assert set(listed) == PLANNING_DOUBTS | READING_DOUBTS
