"""The hardware and the versions that figures were measured with."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from benchmarks.processes import PEERS


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = named[1] if named else platform.machine()
    return f"{cores} cores of {processor}, {memory:.0f} GiB of memory, {platform.system()}"


def versions() -> str:
    found = {"Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in ("filedge-dagster", "dagster", "duckdb", "pyarrow")}
    site = [str(path) for path in PEERS.parent.glob("lib/*/site-packages")]
    for name in ("filedge", "dlt", "rivet-cli"):
        for peer in metadata.distributions(name=name, path=site):
            found[name] = peer.version
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if server := shutil.which("postgres", path=os.pathsep.join([*debian, *os.get_exec_path()])):
        found["Postgres"] = subprocess.check_output([server, "--version"], text=True).split()[2]
    return ", ".join(f"{name} {version}" for name, version in found.items())
