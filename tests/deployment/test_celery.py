"""examples/cluster as it ships, on real servers, with a worker that is killed in mid-load."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import dagster as dg
import psycopg
import pytest

from tests.support.redis_server import RedisServer
from tests.support.s3 import KEY, SECRET, Bucket, ObjectStore
from tests.support.tools import ROOT, wait_for
from tests.support.zone import BIN, event, rows_csv

FILES, ROWS_EACH = 2000, 3
WORKERS = ("victim", "survivor")

# The first two loads commit. Each later one stops with its rows written, while the test holds lock 1.
# The runs still race to create the table, so the trigger is put on it as it appears.
GATE = """
create sequence loads;
create function wait_at_gate() returns trigger language plpgsql as $$ begin
    if nextval('loads') > 2 then perform pg_advisory_xact_lock_shared(1); end if;
    return null;
end $$;
create function fit_gate() returns event_trigger language plpgsql as $$ begin
    if exists (select from pg_event_trigger_ddl_commands() where object_identity = 'public.orders') then
        create trigger gate after insert on orders execute function wait_at_gate();
    end if;
end $$;
create event trigger fit_gate on ddl_command_end when tag in ('CREATE TABLE') execute function fit_gate();
select pg_advisory_lock(1);
"""
AT_GATE = """
select application_name from pg_locks join pg_stat_activity using (pid)
where datname = current_database() and locktype = 'advisory' and (classid, objid) = (0, 1) and not granted
"""


class Cluster:
    """The example's processes, each in a process group of its own, with a log in `home`."""

    def __init__(self, home, instance, audit, warehouse):
        self.home, self.instance, self.audit, self.warehouse = home, instance, audit, warehouse
        self._processes = {}

    def start(self, name, *argv):
        environment = {**os.environ, "PGAPPNAME": name}
        with (self.home / f"{name}.log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                argv, cwd=self.home, env=environment, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self, name):
        process = self._processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def stop(self):
        for name in list(self._processes):
            self.kill(name)

    def wait_for(self, condition, what):
        def is_met():
            assert [name for name, process in self._processes.items() if process.poll() is not None] == []
            assert self.runs(dg.DagsterRunStatus.FAILURE) == []
            return condition()

        wait_for(is_met, what, seconds=400)

    def log(self, name):
        return (self.home / f"{name}.log").read_text(errors="replace")

    def runs(self, *statuses):
        return self.instance.get_runs(dg.RunsFilter(statuses=statuses) if statuses else None)

    def runs_of(self, worker):
        log = self.log(worker)
        return {run.run_id for run in self.runs() if f"[{run.tags.get('dagster-celery/task_id')}]" in log}

    def unfinished_runs(self):
        return {run.run_id for run in self.runs() if not run.is_finished}

    def at_gate(self):
        return {name for (name,) in self.warehouse.execute(AT_GATE)}

    def deliveries(self, state):
        """The run of each delivery in a state, by content hash."""
        query = "select content_hash, run_id from filedge_deliveries where state = %s"
        return dict(self.audit.execute(query, [state]).fetchall())

    def ask(self, command):
        argv = ["filedge-dagster", command, "--json"]
        done = subprocess.run(argv, cwd=self.home, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def landing():
    with ObjectStore() as store:
        yield Bucket(store)


@pytest.fixture
def cluster(tmp_path, monkeypatch, postgres, landing):
    home = shutil.copytree(ROOT / "examples/cluster", tmp_path / "cluster", ignore=lambda *_: [".env"])
    with ExitStack() as stack:
        stack.callback(print_tails, home)  # Pytest shows them only on failure.
        redis = stack.enter_context(RedisServer(home))
        settings = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "DAGSTER_HOME": str(home),
            "DAGSTER_POSTGRES_URL": postgres.new_database().replace("://", "+psycopg2://"),
            "AUDIT_DB_URL": postgres.new_database(),
            "WAREHOUSE_URL": postgres.new_database(),
            "CELERY_BROKER_URL": redis.url,
            "CELERY_RESULT_BACKEND": redis.url,
            "LANDING_URL": landing.url,
            "AWS_ENDPOINT_URL": landing.store.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "MAX_PARALLEL_RUNS": "4",
            "RUNS_PER_WORKER": "1",
            "SENSOR_INTERVAL_SECONDS": "5",
            "RECONCILE_SCHEDULE": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *",  # Never during the test.
        }
        # A developer's own settings could point at a real store or broker.
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "CELERY_", "FILEDGE_", "FSSPEC_"))
        ]:
            monkeypatch.delenv(name)
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        audit, warehouse = (
            stack.enter_context(psycopg.connect(settings[name], autocommit=True))
            for name in ("AUDIT_DB_URL", "WAREHOUSE_URL")
        )
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(home)))
        cluster = Cluster(home, instance, audit, warehouse)
        stack.callback(cluster.stop)
        yield cluster


def print_tails(home):
    for log in sorted(home.glob("*.log")):
        print(f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-40:], sep="\n")


def backlog():
    objects = {}
    for number in range(FILES):
        name = f"orders-{number:04}.csv"
        objects[name] = rows_csv(*range(number * ROWS_EACH, (number + 1) * ROWS_EACH))
        objects[f"{name}.manifest.json"] = event(record_count=ROWS_EACH)
    return objects


@pytest.mark.timeout(1200)
def test_every_row_loads_once_though_a_worker_is_killed_halfway(cluster, landing):
    cluster.warehouse.execute(GATE)
    for name in WORKERS:
        cluster.start(name, "./worker.sh", "--hostname", name)
    landing.put(backlog())
    cluster.start("daemon", "dagster-daemon", "run")

    cluster.wait_for(lambda: cluster.at_gate() == set(WORKERS), "both workers to be in mid-load")
    claims, committed = cluster.deliveries("PROCESSING"), cluster.deliveries("COMMITTED")
    (killed,) = cluster.runs_of("victim").intersection(claims.values())
    orphans = {content_hash for content_hash, run_id in claims.items() if run_id == killed}
    assert 0 < len(committed) < FILES
    assert cluster.warehouse.execute("select count(*) from orders").fetchone() == (
        len(committed) * ROWS_EACH,
    )

    cluster.kill("victim")
    cluster.wait_for(lambda: cluster.at_gate() == {"survivor"}, "Postgres to end the victim's transaction")
    cluster.warehouse.execute("select pg_advisory_unlock(1)")
    cluster.wait_for(lambda: len(cluster.deliveries("COMMITTED")) == FILES, "the whole backlog")
    cluster.wait_for(lambda: cluster.unfinished_runs() <= {killed}, "the last run to end")
    cluster.kill("daemon")  # So that no new run starts under the checks.

    rows = cluster.warehouse.execute("select id, name from orders order by id").fetchall()
    assert rows == [(number, f"name {number}") for number in range(FILES * ROWS_EACH)]
    in_table = cluster.warehouse.execute("select _source_file_hash, count(*) from orders group by 1")
    in_audit = cluster.audit.execute("select content_hash, row_count from filedge_deliveries")
    assert dict(in_table.fetchall()) == dict(in_audit.fetchall())
    assert cluster.ask("reconcile")["findings"] == []
    status = cluster.ask("status")
    assert [status[state] for state in ("PENDING", "PROCESSING", "COMMITTED", "FAILED")] == [0, 0, FILES, 0]
    assert status["findings"] == []

    interrupted = cluster.audit.execute("select delivery_id from filedge_history where event = 'interrupted'")
    assert sorted(content_hash for (content_hash,) in interrupted) == sorted(orphans)
    loaded_by = cluster.deliveries("COMMITTED")
    assert {loaded_by[content_hash] for content_hash in orphans} <= cluster.runs_of("survivor")
    asked = {(run.tags["dagster/sensor_name"], run.tags["filedge/share"]) for run in cluster.runs()}
    assert asked == {("shop_sensor", f"{share}/4") for share in (1, 2, 3, 4)}
    # Dagster has not noticed the death, so the recovery owes nothing to it.
    assert cluster.instance.get_run_by_id(killed).status == dg.DagsterRunStatus.STARTED
    for name in ("daemon", *WORKERS):
        assert SECRET not in cluster.log(name) and "s3cret-word" not in cluster.log(name)
