"""`export-audit`, and the file that it leaves."""

import os
import re

import pytest

from filedge_dagster.audit import export
from filedge_dagster.audit.database import Audit
from tests.report.invented import fill
from tests.support.zone import rows_csv


def test_every_name_is_plain_text_in_the_file(zone):
    for name in ("größe & 数.csv", "copy.csv"):
        zone.drop(name, rows_csv(1))
    zone.run()
    output = zone.root / "new/folder/index.html"
    answer = zone.ask("export-audit", "--output", output)
    assert answer == {"output": str(output), "records": 1, "bytes": output.stat().st_size}
    assert '["copy.csv","größe & 数.csv"]' in output.read_text(encoding="utf-8").splitlines()


def test_a_failed_write_leaves_the_last_report(zone, monkeypatch):
    output = zone.root / "out/report.html"
    zone.call("export-audit", "--output", output)
    before = output.read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    done = zone.call("export-audit", "--output", output, "--title", "Another")
    assert done.exit_code == 1
    assert f"report_unwritable: {output}: No space left" in done.stderr
    assert (output.read_bytes(), [*output.parent.iterdir()]) == (before, [output])


def test_a_link_and_permissions_are_kept(zone):
    target, link = zone.root / "private.html", zone.root / "link.html"
    target.touch(0o600)
    link.symlink_to(target)
    zone.call("export-audit", "--output", link)
    assert link.is_symlink()
    assert (target.read_text()[:15], target.stat().st_mode & 0o777) == ("<!doctype html>", 0o600)


@pytest.mark.parametrize("name", ["audit.db", "warehouse.duckdb", "landing", "pipe"])
def test_databases_folders_and_pipes_are_not_replaced(zone, name):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    os.mkfifo(zone.root / "pipe")
    assert zone.call("export-audit", "--output", zone.root / name).exit_code == 2
    assert (zone.ids(), zone.ask("status")["COMMITTED"]) == ([1], 1)


def test_a_record_with_its_manifest_takes_under_200_bytes(zone):
    output = zone.root / "report.html"
    empty = zone.ask("export-audit", "--output", output)["bytes"]
    fill(f"sqlite:///{zone.root}/audit.db", 1000)
    assert zone.ask("export-audit", "--output", output)["bytes"] - empty < 200 * 1000


def test_the_policy_allows_only_the_pages_own_script_and_style(zone):
    zone.call("export-audit", "--output", zone.root / "report.html")
    (policy,) = re.findall('Security-Policy" content="(.*)"', (zone.root / "report.html").read_text())
    assert re.match("default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';", policy)


def test_postgres_is_read_at_one_moment(postgres_url):
    with Audit(postgres_url) as audit, audit.connect() as connection:
        export.freeze(connection)
        export.unsent_alerts(connection)
        fill(postgres_url, 3)
        assert [*export.delivery_details(connection)] == []
