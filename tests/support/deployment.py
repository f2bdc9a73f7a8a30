"""Dagster, in this process and as real servers."""

import os
import subprocess
from contextlib import contextmanager

import dagster as dg
import httpx

from filedge_dagster import load_definitions
from tests.support.tools import ROOT, free_port, stop_with_children, wait_for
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


def observations(instance, key):
    """An asset's observations, oldest first, each as its metadata."""
    records = instance.fetch_observations(dg.AssetKey.from_user_string(key), 100, ascending=True).records
    return [{name: entry.value for name, entry in r.asset_observation.metadata.items()} for r in records]


def shown_check(instance, key, name):
    """The evaluation that a check's page shows."""
    check = dg.AssetCheckKey(dg.AssetKey.from_user_string(key), name)
    return instance.get_latest_asset_check_evaluation_record(check).evaluation


class Daemon:
    """Ticks an entry's sensor, carries its cursor and stores its events, as Dagster's daemon would."""

    def __init__(self, zone, instance, *assets, name="orders"):
        self.defs, self.instance, self.cursor, self.name = definitions(zone, *assets), instance, None, name

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        self.last = self.defs.resolve_sensor_def(f"{self.name}_sensor").evaluate_tick(context)
        self.cursor = self.last.cursor
        for event in self.last.asset_events:
            self.instance.report_runless_asset_event(event)
        return self.last.run_requests

    def work(self):
        job = self.defs.resolve_job_def(f"{self.name}_job")
        return [
            job.execute_in_process(QUIET, self.instance, tags=r.tags, raise_on_error=False)
            for r in self.tick()
        ]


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
        stop_with_children(process)
        print(log.read_text()[-6000:])


@contextmanager
def dagster_dev(root, *words, **environment):
    """Yields the port of a `dagster dev` whose code location has loaded. `words` name that location."""
    port = free_port()
    with serving(root, "dagster", "dev", *words, "--host", "127.0.0.1", "--port", port, **environment):
        wait_for(lambda: served_keys(port), "Dagster's web server", 480)
        yield port


def served_keys(port):
    """The assets that a webserver shows; none while it is starting."""
    query = {"query": "{ assetNodes { assetKey { path } } }"}
    try:
        answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json=query, timeout=60, trust_env=False)
    except httpx.TransportError:
        return []
    return sorted("/".join(node["assetKey"]["path"]) for node in answer.json()["data"]["assetNodes"])
