"""Runs an earlier release, taken from this repository's history, with today's libraries."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.tools import missing

FORMAT_1, FORMAT_2, FORMAT_3 = "b94e6e2", "358fabb", "6c271b9"
ROOT = Path(__file__).parents[2]


class Release:
    def __init__(self, commit, folder):
        archive = subprocess.run(["git", "archive", commit, "filedge_dagster"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            missing(f"the commit {commit}. Use a clone with its whole history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        self._folder = folder

    def call(self, zone, *words):
        """Runs a command of the release on a zone's project, and returns what it printed."""
        program = [sys.executable, "-c", "from filedge_dagster.cli import main; main()"]
        argv = [*program, *map(str, words), "--json", "--project", zone.file]
        done = subprocess.run(argv, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stdout
