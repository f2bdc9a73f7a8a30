"""Runs a command in a real process, and kills it with SIGKILL. The product has no kill points of its own."""

import itertools
import multiprocessing
import os
import signal
import time

from click.testing import CliRunner

from filedge_dagster.audit.sightings import Sightings
from filedge_dagster.audit.writer import StateWriter
from filedge_dagster.cli import cli
from filedge_dagster.destinations.lake.bookkeeping import Bookkeeping
from filedge_dagster.destinations.packages.head import HeadCommitter
from filedge_dagster.destinations.packages.load import PackageLoad
from filedge_dagster.destinations.sql import markers as marker_table
from filedge_dagster.destinations.sql.load import SqlLoad
from filedge_dagster.operations import alerts
from filedge_dagster.pipeline import runner
from filedge_dagster.pipeline.discover import files as discover_files
from filedge_dagster.pipeline.formats.files import FileFormat
from filedge_dagster.pipeline.load import files as file_source
from filedge_dagster.pipeline.load import groups, loader
from filedge_dagster.pipeline.table import TargetTable
from filedge_dagster.storage.content import Contents
from tests.support import lakes

STEPS = {
    "listed": [(discover_files, "scan_landing")],
    "hashed": [(Contents, "hash")],
    "registering": [(Sightings, "add")],
    "registered": [(runner.Runner, "register")],
    "recovered": [(runner, "reopen_work")],
    "claimed": [(loader.Loader, "_claim")],
    "read": [(file_source.FileSource, "read")],
    "written": [(load, name) for load in (SqlLoad, PackageLoad) for name in ("stage", "remove", "clear")],
    "marked": [(marker_table, "write"), (HeadCommitter, "check_markers"), (Bookkeeping, "write")],
    "committed": [(TargetTable, "commit")],
    "recording": [(StateWriter, "record")],
    "recorded": [(TargetTable, "record")],
    "failing": [(StateWriter, "fail")],
    "concluding": [(FileFormat, "finalize")],
    "alerting": [(alerts.AlertChannel, "compose")],
    "alerted": [(alerts, "_send")],
}
"""Each step ends when one of its functions returns. `committed` lies between the two databases' commits."""
SMALL_GROUP_BYTES = 600
"""With this, a few small files need several transactions, and a larger one is streamed."""

# Children fork from a process that has imported all of this, and has no threads.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        *("apprise", "duckdb", "psycopg", "pyarrow.compute", "pyarrow.csv", "pyarrow.dataset"),
        *(f"sqlalchemy.dialects.{name}" for name in ("sqlite", "postgresql")),
        *(
            f"filedge_dagster.destinations.{name}.connect"
            for name in ("duckdb", "sqlite", "postgres", *lakes.KINDS)
        ),
        *("filedge_dagster.destinations.packages.changes", "pyiceberg.catalog.sql"),
        *(f"filedge_dagster.cli.{name}" for name in ("run", "retract", "reload")),
        "filedge_dagster.readers.formats.delimited.parser",
        "tests.support.zone",
    ]
)


def fork(function, *arguments):
    """Start a module-level function in a process of its own."""
    process = _FORKS.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def was_killed(process):
    """Wait for a process. It must end by SIGKILL, or with an exit code that a command can have."""
    process.join()
    assert process.exitcode in (0, 1, -signal.SIGKILL), process.exitcode
    return process.exitcode == -signal.SIGKILL


def kill_at(zone, step, nth=1, words=("run",)):
    """Kill a command when it ends `step` for the nth time. False if it finished first."""
    return was_killed(fork(command, zone.file, words, step, nth))


def kill_after(zone, seconds):
    process = fork(command, zone.file, ("run",))
    time.sleep(seconds)
    process.kill()
    return was_killed(process)


def race(zones):
    """Runs these projects at the same time, and returns their processes once all have ended."""
    processes = [fork(command, zone.file, ("run",)) for zone in zones]
    for process in processes:
        process.join()
    return processes


def command(project, words, step=None, nth=1):
    """The body of a child: a command with small groups. An error that escapes it exits 70."""
    groups.GROUP_BYTES = groups.STREAM_BYTES = SMALL_GROUP_BYTES
    if step:
        die_at(step, nth)
    os.environ["FILEDGE_DEBUG"] = "1"
    result = CliRunner().invoke(cli, [*words, "--project", str(project)])
    if result.exception and not isinstance(result.exception, SystemExit):
        print(repr(result.exception), flush=True)
        os._exit(70)
    os._exit(result.exit_code)


def die_at(step, nth=1):
    calls = itertools.count(1)
    for owner, name in STEPS[step]:
        setattr(owner, name, _fatal(getattr(owner, name), lambda: next(calls) == nth))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def _fatal(function, is_due):
    def wrapper(*arguments, **keywords):
        result = function(*arguments, **keywords)
        if is_due():
            die()
        return result

    return wrapper
