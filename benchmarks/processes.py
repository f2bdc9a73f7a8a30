"""Runs one whole process, and measures it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.tools import stop_with_children

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "benchmarks/programs"
PEERS = ROOT / ".tools/peers/bin"
PYTHON = Path(sys.executable)
COMMAND = PYTHON.with_name("filedge-dagster")
DAGSTER = PYTHON.with_name("dagster")

Argv = Sequence[str | Path]

_SETTINGS = {"DAGSTER_DISABLE_TELEMETRY": "1", "RUNTIME__DLTHUB_TELEMETRY": "false", "TZ": "UTC"}
# These could point a tool at someone's real project, or make it compile its modules on every start.
_WITHHELD = ("FILEDGE_", "DAGSTER_", "DESTINATION__", "PYTHONDONTWRITEBYTECODE")


class Failed(Exception):
    """A tool could not run, or its result was wrong."""


class Sample(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int = 0
    output: str = ""


def run(argv: Argv, folder: Path, settings: Mapping[str, str] | None = None, *, exit_code: int = 0) -> Sample:
    """Run a command in `folder`, with `settings` in its environment. Any other exit code is `Failed`."""
    if not Path(argv[0]).exists():
        raise Failed(f"{argv[0]} is not installed; `make tools` installs the peers")
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [PYTHON, "-IS", PROGRAMS / "launch.py", report.name, *argv],
            cwd=folder,
            env=_environment(settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode != exit_code:
            said = f"{done.stdout[-1500:]}\n{done.stderr[-2500:]}".strip()
            raise Failed(f"{Path(argv[0]).name} exited with {done.returncode}, not {exit_code}:\n{said}")
        seconds, cpu_seconds, peak = report.read().split()
    return Sample(float(seconds), float(cpu_seconds), int(peak), done.stdout)


@contextmanager
def serving(argv: Sequence[str], folder: Path, settings: Mapping[str, str]) -> Iterator[None]:
    """Runs a server from our environment for the length of the block. It logs to `server.log` in `folder`."""
    with (folder / "server.log").open("w") as log:
        command = [PYTHON.with_name(argv[0]), *argv[1:]]
        server = subprocess.Popen(
            command, cwd=folder, env=_environment(settings), stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        stop_with_children(server)


def _environment(settings: Mapping[str, str] | None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    return {**inherited, **_SETTINGS, **(settings or {})}
