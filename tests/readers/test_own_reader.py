import io
import sys
from datetime import date
from decimal import Decimal
from textwrap import dedent

import pytest

from filedge_dagster.config.load import project_from
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.readers import Reader, SourceFile
from tests.readers.support import ID_NAME, columns, source, tuples

TILDE = """
def read(stream):
    row = {}
    for part in stream.read().decode().split("~"):
        key, row["Name"] = part.split("*")
        row["id"] = int(key)
        yield row
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def pipeline(folder, code, reader="edi:read", declared=ID_NAME, **keys):
    folder.mkdir(exist_ok=True)
    (folder / f"{reader.partition(':')[0]}.py").write_text(dedent(code))
    entry = {"dir": "in", "reader": reader, "dest_table": "t", "columns": declared, **keys}
    return project_from({"pipelines": {"p": entry}}, folder, "filedge.yaml").pipelines["p"]


def load(settings, content="1*Ann~2*Bo"):
    file = source(content) if isinstance(content, str) else SourceFile("a.csv", "", content)
    return [row for table in Reader(settings).open(file).batches() for row in tuples(table)]


def test_dicts_are_matched_and_typed(tmp_path):
    assert load(pipeline(tmp_path, TILDE)) == [(1, "Ann"), (2, "Bo")]


@pytest.mark.parametrize("wrap", ["rows", "[pa.RecordBatch.from_pylist(rows)]", "pa.Table.from_pylist(rows)"])
def test_python_and_arrow_values(tmp_path, wrap):
    code = f"""
    import datetime, decimal, pyarrow as pa
    def read(stream):
        rows = [dict(on=datetime.date(2026, 5, 4), d=decimal.Decimal("1.10"), j={{"a": [1]}}, b=b"x", f=0.5)]
        return {wrap}
    """
    declared = columns(on="date", d="decimal(9,2)", j="json", b="string", f="float")
    settings = pipeline(tmp_path, code, declared=declared, decimal_mark=",", date_format="day_first")
    assert load(settings) == [(date(2026, 5, 4), Decimal("1.10"), '{"a": [1]}', "x", 0.5)]


def test_a_failure_names_the_readers_line_and_no_value(tmp_path):
    with pytest.raises(BadInput) as caught:
        load(pipeline(tmp_path, TILDE), "1*Ann~secret*Bo")
    assert str(caught.value).startswith(
        "reader_failed: a.csv: after 1 row, edi:read raised ValueError in edi.py, line 6"
    )
    assert "secret" not in str(caught.value) and caught.value.__suppress_context__
    with pytest.raises(BadInput, match="secret"):
        load(pipeline(tmp_path, TILDE, show_values=True), "secret*Bo")


@pytest.mark.parametrize("body", ["return None", "yield [1, 'a']", "raise SystemExit(0)"])
def test_a_reader_that_gives_no_rows_of_a_known_kind_fails(tmp_path, body):
    with pytest.raises(BadInput, match="reader_failed"):
        load(pipeline(tmp_path, f"def read(stream): {body}"))


@pytest.mark.parametrize("code", ["", "read = 1", "def read(", "import absent_library", "def read(): ..."])
def test_a_reader_that_cannot_be_imported_is_the_configs_fault(tmp_path, code):
    with pytest.raises(ConfigError, match="reader: edi:read"):
        Reader(pipeline(tmp_path, code))


def test_a_storage_error_is_not_lost_in_a_reader_that_catches_it(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 20_000:
                raise ConnectionError("gone")
            return super().read(min(size, 1000))

    code = "def read(stream):\n  try: stream.read()\n  except OSError: pass\n  yield {'id': 1}"
    with pytest.raises(ConnectionError):
        load(pipeline(tmp_path, code), Failing(b"x" * 50_000))


def test_two_projects_keep_their_own_modules_and_share_a_fingerprint(tmp_path):
    code = "import beside\ndef read(stream): yield {'id': beside.ID}"
    projects = [pipeline(tmp_path / str(number), code, "csv:read") for number in (1, 2)]
    for number in (1, 2):
        (tmp_path / str(number) / "beside.py").write_text(f"ID = {number}")
    assert [load(each.anchored(tmp_path))[0][0] for each in projects * 2] == [1, 2, 1, 2]
    assert len({each.model_copy(update={"connector": None}).fingerprint() for each in projects}) == 1
