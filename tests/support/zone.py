"""A scratch project: a landing folder, an audit database and a destination."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import yaml
from click.testing import CliRunner
from pydantic import TypeAdapter

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.cli import cli
from filedge_dagster.config.connectors import Connector
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.runner import Runner
from tests.support import lakes

BIN = Path(sys.executable).parent
COLUMNS = [{"source": "id", "type": "integer"}, {"source": "name", "type": "string", "required": False}]


def rows_csv(*ids):
    return "id,name\n" + "".join(f"{number},name {number}\n" for number in ids)


def event(source="api/shop", span=None, at="2026-06-01T12:00:00Z", **claims):
    """A sidecar."""
    kind, name = source.split("/", 1)
    return {
        "eventType": "COMPLETE",
        "eventTime": at,
        "producer": "https://example.org/exporter",
        "run": {"runId": "export-7", "facets": {"_filedgeManifest": claims}},
        "job": {"namespace": kind, "name": name},
        "inputs": [{"name": name, "facets": {"_sourceRange": span} if span else {}}],
    }


def put(path, content, age=600):
    """Write text, bytes or JSON, dated in the past so that it has settled."""
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.utime(path, (time.time() - age,) * 2)
    return path


class Zone:
    """One pipeline, `orders`, that loads `landing/` into the table `items`."""

    def __init__(self, root, connector=None, audit_db_url="sqlite:///audit.db"):
        self.root = root
        self.landing = root / "landing"
        self.landing.mkdir(parents=True)
        self.file = root / "filedge.yaml"
        self.connector = connector or {"type": "duckdb", "path": "warehouse.duckdb"}
        self.settings = {"audit_db_url": audit_db_url, "connector": self.connector}
        self.configure()

    def configure(self, **keys):
        pipeline = {"dir": "landing", "format": "csv", "dest_table": "items", "columns": COLUMNS, **keys}
        self.set(pipelines={"orders": {key: value for key, value in pipeline.items() if value is not None}})

    def set(self, **sections):
        """Replace top-level keys of the project file."""
        self.settings |= sections
        self.file.write_text(yaml.safe_dump(self.settings))

    def drop(self, name, content, sidecar=None, age=600):
        if sidecar is not None:
            put(self.landing / f"{name}.manifest.json", sidecar, age)
        return put(self.landing / name, content, age)

    def run(self, name="orders", **options):
        """Run one entry in this process, and return its `RunResult`."""
        project = load_project(self.file)
        with Audit(project.audit_db_url) as audit:
            return Runner(RunContext(project, name, audit, **options)).run()

    def pending_work(self, name="orders"):
        project = load_project(self.file)
        with Audit(project.audit_db_url) as audit:
            return Runner(RunContext(project, name, audit)).format.pending_work()

    def call(self, *words):
        """A command, in this process."""
        return CliRunner().invoke(
            cli, [*map(str, words), "--project", str(self.file)], catch_exceptions=False
        )

    def ask(self, *words):
        return json.loads(self.call(*words, "--json").stdout)

    def start(self, *words, **options):
        """A command, in a process of its own."""
        argv = [BIN / "filedge-dagster", *words, "--project", self.file]
        return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def findings(self):
        return {finding["code"]: finding for finding in self.ask("status")["findings"]}

    def sql(self, statement):
        """Run a statement in the destination."""
        if self.connector["type"] in lakes.KINDS:
            return lakes.sql(self._anchored_connector(), statement)
        if self.connector["type"] == "postgres":
            with psycopg.connect(self.connector["url"], autocommit=True) as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall() if cursor.description else []
        connect = duckdb.connect if self.connector["type"] == "duckdb" else sqlite3.connect
        with closing(connect(str(self.root / self.connector["path"]))) as connection:
            rows = connection.execute(statement).fetchall()
            connection.commit()
            return rows

    def rows(self, columns="id, name", table="items"):
        """The table's rows, sorted; none if it does not exist."""
        if self.connector["type"] in lakes.KINDS:
            exists = lakes.has_table(self._anchored_connector(), table)
            return self.sql(f"select {columns} from {table} order by 1") if exists else []
        catalog = (
            "sqlite_master where name"
            if self.connector["type"] == "sqlite"
            else ("information_schema.tables where table_name")
        )
        if not self.sql(f"select 1 from {catalog} = '{table}'"):
            return []
        return self.sql(f"select {columns} from {table} order by 1")

    def ids(self, table="items"):
        return [row[0] for row in self.rows("id", table)]

    def _anchored_connector(self):
        return TypeAdapter(Connector).validate_python(self.connector).anchored(self.root)
