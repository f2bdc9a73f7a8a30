"""Emulators of Snowflake and BigQuery on the loopback address, and a test's view of a table in each."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tests.destinations.support import Destination, ordered
from tests.support.tools import EMULATORS, ROOT, free_port, once_up, program

BIGQUERY = ROOT / ".tools/bigquery"
PASSWORD = "s3cret-snow"
"""No output may hold it."""

# Set at import, so that forked runs have them too.
os.environ["SNOWFLAKE_PASSWORD"] = PASSWORD
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["NO_GCE_CHECK"] = "true"
for variable in ("SNOWFLAKE_PRIVATE_KEY_PATH", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(variable, None)


class Emulator:
    """A server with a home folder of its own."""

    def __init__(self):
        self.port = free_port()

    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="filedge-warehouse-"))
        argv = [*map(str, self.command()), "--host", "127.0.0.1", "--port", str(self.port)]
        environment = os.environ | {"HOME": str(self.home), "TMPDIR": str(self.home), "TZ": "UTC"}
        with (self.home / "log").open("w") as log:
            self._process = subprocess.Popen(argv, cwd=self.home, env=environment, stdout=log, stderr=log)
        return once_up(self, self._is_up, argv[0])

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.home)

    def _is_up(self):
        assert self._process.poll() is None, (self.home / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Fakesnow(Emulator):
    def command(self):
        return [program("fakesnow", EMULATORS), "--server"]


class LocalBigQuery(Emulator):
    def command(self):
        server = program("local-bigquery", BIGQUERY / "bin")
        # DuckDB would download an extension that it does not find here.
        for file in BIGQUERY.glob("lib/python3.13/site-packages/duckdb_extension_*/extensions/*/*_extension"):
            for platform in ("linux_amd64", "linux_arm64"):
                folder = self.home / ".duckdb/extensions" / file.parent.name / platform
                folder.mkdir(parents=True, exist_ok=True)
                (folder / file.name).symlink_to(file)
        return [server, "--grpc-port", free_port(), "--data-dir", self.home / "data"]


@pytest.fixture(scope="session")
def fakesnow():
    with Fakesnow() as server:
        yield server


@pytest.fixture(scope="session")
def local_bigquery():
    with LocalBigQuery() as server:
        yield server


class WarehouseDestination(Destination):
    """Its `sql` takes names in double quotes."""

    has_head = True
    keeps_column_order = False

    def rows(self, *columns, name="items"):
        listed = ", ".join(f't."{column}"' for column in columns)
        return ordered(self.sql(f'select {listed} from "{name}" as t'))

    def drop(self):
        self.sql('drop table "items"')

    def empty(self):
        self.sql('delete from "items" where true')

    def in_transactions(self):
        """Yields the statements that were sent while a transaction was open."""
        for statements in self.sent:
            is_open = False
            for sql in statements:
                if sql.startswith(("BEGIN", "COMMIT", "ROLLBACK")):
                    is_open = sql.startswith("BEGIN")
                elif is_open:
                    yield sql

    def committer(self):
        from filedge_dagster.destinations.warehouse.store import WarehouseStore

        return WarehouseStore, "commit"


class SnowflakeDestination(WarehouseDestination):
    def __init__(self, port):
        """Makes a schema of its own, which the emulator creates at the first login."""
        names = {"account": "test", "user": "test", "warehouse": "test", "database": "db"}
        self._address = names | {"schema": f"s{uuid.uuid4().hex}", "host": "127.0.0.1", "port": port}
        self._address["protocol"] = "http"
        # The emulator answers a race with HTTP 500, which is retried for this long.
        super().__init__({"type": "snowflake", **self._address, "lock_timeout_seconds": 3})
        self.sql("select 1")

    def remove(self):
        self.sql(f"drop schema {self._address['schema']}")

    def record(self, monkeypatch):
        """Returns a list that gains each session's statements as they are sent."""
        from snowflake.connector.cursor import SnowflakeCursorBase

        sessions, real = [], SnowflakeCursorBase.execute

        def execute(cursor, sql, *arguments, **keywords):
            if not hasattr(cursor.connection, "sent"):
                cursor.connection.sent = []
                sessions.append(cursor.connection.sent)
            cursor.connection.sent.append(sql)
            return real(cursor, sql, *arguments, **keywords)

        monkeypatch.setattr(SnowflakeCursorBase, "execute", execute)
        return sessions

    def sql(self, *statements):
        import snowflake.connector

        quiet = {"CLIENT_TELEMETRY_ENABLED": False}
        connection = snowflake.connector.connect(
            **self._address, password=PASSWORD, session_parameters=quiet, network_timeout=20
        )
        with closing(connection):
            return [connection.cursor().execute(statement).fetchall() for statement in statements][-1]

    def tables(self):
        where = f"table_schema = '{self.connector.namespace[1]}'"
        return [
            name for (name,) in self.sql(f"select table_name from information_schema.tables where {where}")
        ]


class BigQueryDestination(WarehouseDestination):
    renames_decimals = False

    def __init__(self, port):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        endpoint, dataset = f"http://127.0.0.1:{port}", f"d{uuid.uuid4().hex}"
        super().__init__({"type": "bigquery", "project": "local", "dataset": dataset, "endpoint": endpoint})
        self.api = bigquery.Client(
            "local",
            AnonymousCredentials(),
            client_options={"api_endpoint": endpoint},
            default_query_job_config=bigquery.QueryJobConfig(default_dataset=f"local.{dataset}"),
        )
        self.api.create_dataset(dataset)

    def remove(self):
        with closing(self.api):
            self.api.delete_dataset(self.connector.dataset, delete_contents=True)

    def record(self, monkeypatch):
        """Returns a list that gains each script's statements as it is sent."""
        scripts, real = [], type(self.api).query

        def query(api, sql, *arguments, **keywords):
            scripts.append(sql.split(";\n"))
            return real(api, sql, *arguments, **keywords)

        monkeypatch.setattr(type(self.api), "query", query)
        return scripts

    def sql(self, *statements):
        results = [self.api.query_and_wait(statement.replace('"', "`")) for statement in statements]
        return [tuple(row) for row in results[-1]]

    def tables(self):
        return [table.table_id for table in self.api.list_tables(self.connector.dataset)]


def destination(kind, request):
    """An empty destination. The test fails if it sends DDL in a transaction, which the emulators forgive."""
    if kind == "snowflake":
        made = SnowflakeDestination(request.getfixturevalue("fakesnow").port)
    else:
        made = BigQueryDestination(request.getfixturevalue("local_bigquery").port)
    monkeypatch = pytest.MonkeyPatch()
    made.sent = made.record(monkeypatch)

    def finish():
        monkeypatch.undo()
        made.remove()
        assert [
            sql for sql in made.in_transactions() if not re.match("UPDATE|ASSERT|DELETE|INSERT", sql)
        ] == []

    request.addfinalizer(finish)
    return made
