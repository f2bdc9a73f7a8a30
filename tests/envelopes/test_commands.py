import json

import pytest
from click.testing import CliRunner

from filedge_dagster.cli import cli
from tests.support.wrappings import zipped
from tests.support.zone import put, rows_csv


def test_validate_checks_every_member_once(zone, gpg):
    zone.configure(members="*.csv", pgp={"key": gpg.secret("us")})
    members = {"a.csv": rows_csv(1, 2), "copy.csv": rows_csv(1, 2), "b.csv": rows_csv(3, "x"), "c.txt": "?"}
    path = zone.drop("a.zip.pgp", gpg.encrypt(zipped(members)))
    found = zone.ask("validate", path)
    assert found["rows_checked"] == 4
    assert [(failure["member"], failure["line"]) for failure in found["failures"]] == [("b.csv", 3)]
    assert "member 'b.csv': row 2 (line 3): " in zone.call("validate", path).stdout
    assert zone.ask("validate", path, "--sample-rows", 3) | {"dialect": 0} == {
        "rows_checked": 3,
        "failures": [],
        "undeclared_columns": [],
        "dialect": 0,
    }


@pytest.mark.parametrize(("claimed", "exit_code"), [(2, 0), (3, 1)])
def test_validate_checks_the_trailer_of_a_member(zone, claimed, exit_code):
    zone.configure(trailer_record=r"TRL,(?P<record_count>\d+)")
    done = zone.call("validate", zone.drop("a.zip", zipped({"a.csv": rows_csv(1, 2) + f"TRL,{claimed}\n"})))
    assert done.exit_code == exit_code
    assert ("member 'a.csv': record_count_mismatch" in done.stdout) == bool(exit_code)


def test_preview_needs_no_pipeline(tmp_path, gpg, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "f", gpg.encrypt(zipped({"a.csv": rows_csv(1), "b.ndjson": json.dumps({"city": "Oslo"})})))

    def preview(*words):
        return CliRunner().invoke(cli, ["preview", "f", *words], catch_exceptions=False)

    assert "pgp is not set" in preview().stderr
    first = preview("--pgp-key", gpg.secret("us"))
    assert "name 1" in first.stdout
    assert "a.csv" in first.stderr
    assert "Oslo" in preview("--pgp-key", gpg.secret("us"), "--members", "b.*").stdout
