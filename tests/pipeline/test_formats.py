"""The document and typed formats, and a reader of one's own, with the features that they meet in a run."""

import json
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.readers.typed_files import avro_file, orc_file
from tests.readers.workbook_files import ods
from tests.support.wrappings import zipped
from tests.support.zone import put

ID = {"source": "id", "type": "integer"}
ROWS = [{"id": 1, "town": "Ayr"}, {"id": 2, "town": "Ely"}]
READER = "import json\n\ndef read(stream):\n    yield from json.load(stream)\n"
FILES = {
    "json": ({"format": "json", "records": "rows"}, json.dumps({"rows": ROWS})),
    "xml": (
        {"format": "xml", "records": "r"},
        "<d><r><id>1</id><town>Ayr</town></r><r><id>2</id><town>Ely</town></r></d>",
    ),
    "avro": ({"format": "avro"}, avro_file({"id": "long", "town": "string"}, ROWS)),
    "orc": ({"format": "orc"}, orc_file(pa.Table.from_pylist(ROWS))),
    "ods": ({"format": "excel", "header_row": 0}, ods(S=[[1, "Ayr"], [2, "Ely"]])),
    "reader": ({"reader": "mine:read"}, json.dumps(ROWS)),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def call(*words, **keys):
    entry = {"dir": "in", "dest_table": "items", "columns": [ID], **keys}
    put(Path("project/filedge.yaml"), yaml.safe_dump({"pipelines": {"items": entry}}))
    return CliRunner().invoke(cli, [*words, "--project", "project/filedge.yaml"], catch_exceptions=False)


def selected(columns):
    with duckdb.connect("project/var/warehouse.duckdb") as warehouse:
        return warehouse.sql(f"select {columns} from items order by all").fetchall()


@pytest.mark.parametrize("kind", FILES)
def test_a_zipped_file_with_a_control_total_and_columns_from_elsewhere(kind):
    keys, content = FILES[kind]
    put(Path("project/mine.py"), READER)
    put(Path("project/in/eu.zip"), zipped({"data": content}))
    put(Path("project/in/eu.ctl"), "2 3")
    declared = [
        ID,
        *[{"source": "town", "type": "string"}] * (kind == "ods"),
        {"source": "region", "from": "path", "type": "string"},
        {"source": "line", "from": "file", "type": "integer"},
    ]
    control = {"control_file": "{stem}.ctl", "control_record": r"(?P<record_count>\d) (?P<sum_id>\d)"}
    done = call("run", columns=declared, path_regex="(?P<region>..)", on_new_column="add", **control, **keys)
    assert done.exit_code == 0, done.output
    assert selected("id, town, region, line") == [(1, "Ayr", "eu", 1), (2, "Ely", "eu", 2)]


def test_a_missing_reader_blames_no_file():
    put(Path("project/in/a.txt"), json.dumps(ROWS))
    refused = call("run", reader="mine:read")
    assert refused.exit_code and "invalid_config: reader: mine:read cannot be imported" in refused.output
    put(Path("project/mine.py"), READER)
    assert call("run", reader="mine:read").exit_code == 0
    assert selected("id") == [(1,), (2,)]


def test_validate_and_preview_use_the_projects_reader():
    put(Path("project/mine.py"), READER)
    put(Path("good"), '[{"id": 4711}]')
    put(Path("bad"), "[")
    assert "4711" in call("preview", "good", reader="mine:read").output
    assert "Expecting value" in call("validate", "bad", reader="mine:read").output
