import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.readers.support import ID_NAME, read, rows, workbook


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FILEDGE_PROJECT", raising=False)
    configure()


def configure(**keys):
    Path("p.yaml").write_text(
        yaml.safe_dump({"format": "csv", "dest_table": "t", "columns": ID_NAME, **keys})
    )


def run(line, content=None):
    if content is not None:
        Path("a").write_bytes(content.encode() if isinstance(content, str) else content)
    return CliRunner().invoke(cli, line.split())


def test_validate_lists_every_bad_row():
    done = run("validate a --config p.yaml --json", "id,name,x\n1,a,\n\nno,b,\n2,c\n,d,\n")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["rows_checked"], report["undeclared_columns"]) == (1, 4, ["x"])
    assert [(f["row"], f["line"], f["column"]) for f in report["failures"]] == [
        (2, 4, "id"),
        (3, 5, None),
        (4, 6, "id"),
    ]
    assert "row 2 (line 4): invalid_value: column 'id': 'no'" in run("validate a --config p.yaml").stdout
    sampled = run("validate a --config p.yaml --sample-rows 1")
    assert (sampled.exit_code, sampled.stdout.splitlines()[-1]) == (0, "1 rows checked, 0 failures")


def test_validate_exit_codes():
    absent = run("validate a --config p.yaml --json", "name\nAnn\n")
    assert (absent.exit_code, json.loads(absent.stdout)["failures"][0]["column"]) == (1, "id")
    assert run("validate a --config p.yaml", b"\x1f\x8b\x08cut").exit_code == 2
    assert run("validate nowhere --config p.yaml").exit_code == 2
    assert run("validate a --config p.yaml --encoding nonsense").exit_code == 2
    assert (
        run("validate a --config p.yaml --format excel --sheet 1", workbook(A=[], B=[["id"], [1]])).exit_code
        == 0
    )


def test_validate_uses_the_project_and_checks_change_codes():
    cdc = {"keys": ["id"], "sequence_by": "id", "operation_column": "op", "operations": {"insert": ["c"]}}
    configure(write_mode="cdc", cdc=cdc)
    Path("filedge.yaml").write_text("pipelines: {one: {dir: in, config: p.yaml}}")
    assert "unknown_operation" in run("validate a", "id,op\n1,c\n2,z\n").stdout


def test_validate_and_preview_need_no_key_and_show_no_secret():
    configure(columns=[ID_NAME[0], {"source": "pin", "type": "integer", "hash": {"key": "env:UNSET_KEY"}}])
    checked = run("validate a --config p.yaml", "id,pin\n1,98x76\n")
    shown = run("preview a --config p.yaml")
    assert (checked.exit_code, shown.stdout.split()[-3:]) == (1, ["1", "1", "***"])
    assert "98x76" not in checked.output


def test_inspect_writes_columns_that_validate():
    assert run("inspect a --output found.yaml", "Title\ncode;sum\n007;1,5\n").exit_code == 0
    found = yaml.safe_load(Path("found.yaml").read_text())
    assert found == yaml.safe_load(run("inspect a").stdout)
    assert [(column["source"], column["type"]) for column in found["columns"]] == [
        ("code", "string"),
        ("sum", "float"),
    ]
    configure(**found)
    assert run("validate a --config p.yaml").exit_code == 0
    assert "integer" in run("inspect a --sample-rows 1", "a,b\n1,2\nx,y\n").stdout
    assert run("inspect a --format fixed_width").exit_code == run("inspect nowhere").exit_code == 1


def test_preview_shows_a_range_and_tames_control_characters(small_blocks):
    content = "id,name\n" + "".join(f"{number},\x1b[{number}m\n" for number in range(1, 100))
    lines = run("preview a --start-row 50 --rows 20", content).stdout.splitlines()
    assert (len(lines), lines[1].split(), lines[-1].split()[0]) == (21, ["50", "50", "\\x1b[50m"], "69")
    assert run("preview a", "id,name\n1,a\n2,b,c\n3,d\n").exit_code == run("preview nowhere").exit_code == 2


def test_redrop_gives_rows_that_the_same_pipeline_reads():
    quarantine = {"enabled": True, "dir": "bad", "max_invalid_rows": 1}
    _, report = read("id,name\noops,a\n", quarantine=quarantine)
    configure(quarantine=quarantine, file_pattern="*.csv")
    done = run(f"redrop-quarantine --sidecar {report.quarantine_path} --config p.yaml")
    assert done.exit_code == 0 and "file_pattern" in done.stderr
    (output,) = Path("bad").glob("*.redrop.ndjson")
    assert json.loads(output.read_text()) == {"id": "oops", "name": "a"}
    assert rows(output.read_text().replace("oops", "3"), quarantine=quarantine) == [(3, "a")]


def test_redrop_of_a_malformed_file_writes_nothing():
    done = run("redrop-quarantine --sidecar a --output out", '{"row": {}}\n[]\n')
    assert (done.exit_code, "line 2" in done.stderr) == (1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["a", "p.yaml"]
    assert run("redrop-quarantine --sidecar a --output a").exit_code == 2


def test_redrop_overwrites_repairs_only_with_force():
    assert run("redrop-quarantine --sidecar a", '{"row": {"id": 1}}\n').exit_code == 0
    output = Path("a.redrop.ndjson")
    output.write_text("repaired")
    for flags in ("", "--output p.yaml"):
        refused = run(f"redrop-quarantine --sidecar a {flags}")
        assert (refused.exit_code, "--force" in refused.stderr, output.read_text()) == (2, True, "repaired")
    assert run("redrop-quarantine --sidecar a --force").exit_code == 0
    assert output.read_text() == '{"id": 1}\n'


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("oops,Zoë,1.250\nEnd\n".encode("cp1252"), {"header_row": 0, "skip_footer": 1, "encoding": "cp1252"}),
        ('Title\nid,town,v\noops,"Zoë",1.250\n', {"header_row": 2, "escape": "\\", "on_new_column": "fail"}),
        (
            '{"id": "oops", "town": "Zoë", "v": 1.25}\nEnd\n'.encode("cp1252"),
            {"format": "ndjson", "skip_footer": 1, "encoding": "cp1252"},
        ),
        ("oopsZoë1.25\nEnd\n", {"format": "fixed_width", "skip_footer": 1, "width_unit": "bytes"}),
        (
            workbook(S=[["oops", "Zoë", 1.25], ["End"]]),
            {"format": "excel", "header_row": 0, "skip_footer": 1},
        ),
    ],
    ids=["no header", "title", "ndjson", "fixed width", "excel"],
)
def test_a_redrop_file_loads_whatever_the_pipelines_keys(content, settings):
    declared = [
        {"source": name, "type": kind, "start": start, "width": 4}
        for name, kind, start in (("id", "integer", 1), ("name", "string", 5), ("v", "float", 9))
    ]
    declared[1]["aliases"] = ["town"]
    settings = {**settings, "quarantine": {"enabled": True, "dir": "bad", "max_invalid_rows": 1}}
    run(f"redrop-quarantine --sidecar {read(content, declared, **settings)[1].quarantine_path}")
    (output,) = Path("bad").glob("*.redrop.ndjson")
    repaired = output.read_bytes().replace(b"oops", b"3")
    assert rows(repaired, declared, name=output.name, **settings) == [(3, "Zoë", 1.25)]


def test_validate_lists_a_totals_row_among_the_other_failures():
    report = json.loads(run("validate a --config p.yaml --json", "id,name\nx,a\n4,Total\n").stdout)
    assert [(each["line"], each["error"].split(":")[0]) for each in report["failures"]] == [
        (2, "invalid_value"),
        (3, "totals_row"),
    ]
    assert report["rows_checked"] == 2
