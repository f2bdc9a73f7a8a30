"""examples/fetcher, against its mock API, killed with SIGKILL after each of its steps."""

import runpy
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from tests.deployment.kill_fetcher import STEPS
from tests.support.tools import ROOT
from tests.support.zone import Zone


@pytest.fixture
def api(monkeypatch):
    with runpy.run_path(str(ROOT / "examples/fetcher/api.py"))["MockApi"](0, charges=0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CHARGES_API", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_it_resumes_after_a_kill_at_each_step_with_no_gap_or_overlap(api, tmp_path):
    zone = Zone(tmp_path, {"type": "sqlite", "path": "var/warehouse.db"})
    shutil.copytree(
        ROOT / "examples/fetcher", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("var")
    )
    argv = [sys.executable, "-m", "tests.deployment.kill_fetcher", tmp_path]
    with subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runs:

        def run(step=""):
            print(step, file=runs.stdin, flush=True)
            return int(runs.stdout.readline())

        for step in STEPS:
            api.charges += 3
            assert run(step) == -signal.SIGKILL, step
            api.charges += 9  # The same request now gets another answer, and two pages are due.
            assert (run(), zone.ids("charges")) == (0, list(range(1, api.charges + 1))), step
    status = zone.ask("status")
    assert (status["findings"], status["FAILED"], status["PENDING"], status["unsent_alerts"]) == ([], 0, 0, 0)
