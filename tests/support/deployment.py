"""Dagster, in this process and as real servers."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import dagster as dg
import httpx

from filedge_dagster import load_definitions
from tests.support.tools import ROOT
from tests.support.zone import BIN, put

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def definitions(zone, *assets):
    return dg.Definitions.merge(load_definitions(zone.file), dg.Definitions(assets=assets))


def materialize(defs, instance, *keys):
    """As `dagster asset materialize`, for all assets or some."""
    selection = [dg.AssetKey.from_user_string(key) for key in keys] or None
    job = defs.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(QUIET, instance, raise_on_error=False, asset_selection=selection)


def checks(result):
    return {evaluation.check_name: evaluation for evaluation in result.get_asset_check_evaluations()}


def metadata(instance, key):
    event = instance.get_latest_materialization_event(dg.AssetKey.from_user_string(key))
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def home(root):
    return put(root / "home/dagster.yaml", (ROOT / "dagster_home/dagster.yaml").read_text()).parent


@contextmanager
def serving(root, program, *words, **environment):
    """A long-running Dagster command, with its children. Its log is printed when it ends."""
    environment = os.environ | {"DAGSTER_HOME": str(home(root))} | environment
    log = root / f"{program}.log"
    with log.open("w") as stream:
        options = {"stdout": stream, "stderr": stream, "env": environment, "start_new_session": True}
        process = subprocess.Popen([BIN / program, *map(str, words)], cwd=root, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text()[-6000:])


def served_keys(port):
    """The assets that a webserver shows; none while it is starting."""
    query = {"query": "{ assetNodes { assetKey { path } } }"}
    try:
        answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json=query, timeout=60, trust_env=False)
    except httpx.TransportError:
        return []
    return sorted("/".join(node["assetKey"]["path"]) for node in answer.json()["data"]["assetNodes"])
