"""The example of a bank's feed: its one command, and its missing day in Dagster's real UI."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.browser import sees
from tests.support.checkout import call
from tests.support.deployment import home, served_keys, serving
from tests.support.tools import ROOT, free_port, program, wait_for
from tests.support.zone import BIN


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example's folder, and what its first run printed."""
    target = tmp_path_factory.mktemp("example") / "bank"
    folder = shutil.copytree(ROOT / "examples/bank", target, ignore=shutil.ignore_patterns("var"))
    return folder, call(sys.executable, "demo.py", cwd=folder).stdout


def test_the_demo_loads_corrects_and_archives_once_however_often_it_runs(example):
    folder, first = example
    second = call(sys.executable, "demo.py", cwd=folder).stdout
    assert all(
        words in first for words in ("5 loaded (100 rows)", "2025-11-25: 20 rows", "1 loaded (21 rows)")
    )
    assert " loaded (" not in second
    for output in (first, second):
        ending = output.partition("corrects a day")[2]
        assert (ending.count(": 20 rows"), ending.count("2025-11-25: 21 rows")) == (4, 1)
        assert all(words in ending for words in ("Findings (1 of 1)", "2025-11-26", "the landing folder 0"))


def test_the_ui_shows_the_missing_day_until_it_comes(example, page):
    program("chromium")
    folder, port = example[0], free_port()
    keys = {
        "OUR_PGP_KEY": (folder / "var/keys/us.secret.asc").read_text(),
        "BANK_PGP_CERTIFICATE": (folder / "var/keys/bank.public.asc").read_text(),
    }
    materialize = BIN / "dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*"
    call(*materialize, cwd=folder, DAGSTER_HOME=home(folder), **keys)
    assets = f"http://127.0.0.1:{port}/assets/settlements"
    with serving(folder, "dagster-webserver", "-f", "definitions.py", "--host", "127.0.0.1", "--port", port):
        wait_for(lambda: served_keys(port), "the webserver", 240)
        page.goto(f"{assets}/calendar?view=partitions&status=MISSING")
        sees(page, "Missing (1)")
        sees(page, "Materialized (5)")
        sees(page, "2025-11-26", exact=True)
        if pictures := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(pictures, "calendar.png"))
        page.goto(f"{assets}/landed?view=checks&checkDetail=arrivals")
        sees(page, "the day 2025-11-26 has no file")

        call(sys.executable, "bank.py", "2025-11-26", cwd=folder)
        call(*materialize, cwd=folder, DAGSTER_HOME=home(folder), **keys)
        page.reload()
        sees(page, "Succeeded", exact=True)
        page.goto(f"{assets}/calendar?view=partitions")
        sees(page, "Materialized (6)")
        sees(page, "Missing (0)")
