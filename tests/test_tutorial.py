"""Follows docs/tutorial.md from top to bottom, and checks each result that the page states.

An `sh` block is run, and a `text` block is part of what the block before it printed. In a `text` block,
`...` stands for any text. A `yaml` block is launched as the repair job's config.
A table headed "Asset" or "In Dagster" is compared with Dagster.
"""

import os
import re
import shlex
from contextlib import ExitStack

import dagster as dg
import yaml
from dagster_graphql import DagsterGraphQLClient

from tests.support.checkout import call
from tests.support.deployment import metadata, served_keys, serving
from tests.support.tools import ROOT, free_port, wait_for
from tests.support.zone import BIN

STEP = re.compile(
    r"^```(?P<language>\w+)\n(?P<code>.*?)\n```$"
    r"|^\| (?P<table>Asset|In Dagster) \|[^\n]*\n[^\n]*\n(?P<rows>.*?)\n\n",
    re.DOTALL | re.MULTILINE,
)
SERVERS = ("dagster-webserver ", "dagster dev ")
TABLE = "orders/orders"
RUN_STATES = {dg.DagsterRunStatus.SUCCESS: "succeeded", dg.DagsterRunStatus.FAILURE: "failed"}


class Reader:
    """Someone with two terminals: one for commands, and one for a Dagster server."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        self.printed, self.port, self.runs_seen = "", None, set()

    def type_in(self, code):
        for name, value in re.findall(r'^export (\w+)="(.*)"$', code, re.MULTILINE):
            self.environment[name] = value.replace("$PWD", str(self.folder))
        if (last := code.splitlines()[-1]).startswith(SERVERS):
            self.server.close()
            self.port = free_port()
            words = [*shlex.split(last), "--port", self.port]
            self.server.enter_context(serving(self.folder, *words, **self.environment))
            wait_for(lambda: served_keys(self.port), "Dagster's web server")
            return
        done = call("bash", "-ec", code, cwd=self.folder, check=False, **self.environment)
        assert done.returncode == int(last.endswith("# exits 1")), f"{code}\n{done.stdout}\n{done.stderr}"
        self.printed = done.stdout

    def look_at_dagster(self):
        """What Dagster shows once a new run has ended."""
        with dg.DagsterInstance.from_config(self.environment["DAGSTER_HOME"]) as instance:

            def new_runs():
                return [r for r in instance.get_runs() if r.is_finished and r.run_id not in self.runs_seen]

            run = wait_for(new_runs, "a run", seconds=300)[-1]  # The sensor's run may follow a repair.
            self.runs_seen.add(run.run_id)
            events = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
            checks = [event.dagster_event.event_specific_data for event in events]
            return {
                "The run": RUN_STATES[run.status],
                **{name: str(value) for name, value in metadata(instance, TABLE).items()},
                **{check.check_name: "passed" if check.passed else "failed" for check in checks},
            }


def test_the_tutorial_gives_the_results_that_it_states(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    with ExitStack() as server:
        reader = Reader(tmp_path, server)
        for step in STEP.finditer(page):
            rows = dict(re.findall(r"^\| `?(.*?)`? \| (.*) \|$", step["rows"] or "", re.MULTILINE))
            if step["language"] == "sh":
                reader.type_in(step["code"])
            elif step["language"] == "yaml":
                client = DagsterGraphQLClient("127.0.0.1", reader.port)
                client.submit_job_execution("orders_repair", run_config=yaml.safe_load(step["code"]))
            elif step["language"]:
                expected = ".*".join(map(re.escape, step["code"].split("...")))
                assert re.search(expected, reader.printed), f"{step['code']}\nis not in\n{reader.printed}"
            elif step["table"] == "Asset":
                assert served_keys(reader.port) == list(rows)
            else:
                shown = reader.look_at_dagster()
                assert {name: shown[name] for name in rows} == rows
    assert len(reader.runs_seen) == page.count("| In Dagster |") > 0
