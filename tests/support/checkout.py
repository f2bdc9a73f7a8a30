"""A copy of the checkout, so that examples and builds leave the real one clean."""

import os
import shutil
import subprocess

from tests.support.tools import ROOT

_LEFT_OUT = shutil.ignore_patterns(".*", "var", "tests", "benchmarks", "__pycache__", "dagster_home")


def copy_checkout(target):
    return shutil.copytree(ROOT, target, ignore=_LEFT_OUT)


def call(*argv, cwd, check=True, **environment):
    """Run a program, and show what it printed if it fails."""
    argv, environment = list(map(str, argv)), os.environ | {k: str(v) for k, v in environment.items()}
    done = subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-5000:]}"
    return done
