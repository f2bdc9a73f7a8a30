"""Finds the servers and peers that some tests need. `make tools` installs those that are not Debian's."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / ".tools/peers/bin"
EMULATORS = ROOT / ".tools/emulators/bin"
CONDA = ROOT / ".tools/conda/bin"


def missing(reason):
    """Skip the test, or fail it in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, *folders):
    """The path of a program in one of `folders`, or on PATH if none is given."""
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)) if folders else None)
    return found or missing(f"{name} is not installed; see docs/development.md")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def once_up(server, is_up, name):
    """End a server's `__enter__`. One that never comes up is stopped, since `with` would not do it."""
    try:
        wait_for(is_up, name)
    except BaseException:
        server.__exit__()
        raise
    return server


def stop_with_children(server):
    """Interrupts a server that was started in a session of its own, and then kills what is left of that."""
    server.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        server.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
