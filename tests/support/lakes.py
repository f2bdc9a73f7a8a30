"""Reads and changes a lake's tables as another program would: through the format's own library."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa

from tests.support.tools import EMULATORS, program

KINDS = ("delta", "iceberg")


def settings(kind, folder):
    """A connector for a lake below this folder."""
    if kind == "delta":
        return {"type": "delta", "path": f"{folder}/lake"}
    catalog = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}/lake"}
    return {"type": "iceberg", "catalog": catalog, "namespace": "raw"}


class Delta:
    def __init__(self, connector, name):
        self.location, self.options = f"{connector.root}/{name}", connector.client_options

    def table(self):
        from deltalake import DeltaTable

        return DeltaTable(self.location, storage_options=self.options)

    def read(self):
        from deltalake import DeltaTable, QueryBuilder

        if not DeltaTable.is_deltatable(self.location, self.options):
            return None
        table = self.table()
        rows = pa.table(QueryBuilder().register("t", table).execute("select * from t").read_all())
        return rows.cast(pa.schema(table.schema().to_arrow()))

    def write(self, rows):
        from deltalake import write_deltalake

        write_deltalake(
            self.location, rows, mode="overwrite", schema_mode="merge", storage_options=self.options
        )

    def drop(self):
        shutil.rmtree(self.location)


class Iceberg:
    def __init__(self, connector, name):
        self.connector, self.identifier = connector, f"{connector.namespace}.{name}"

    def catalog(self):
        from pyiceberg.catalog import load_catalog

        Path(self.connector.catalog_file).parent.mkdir(parents=True, exist_ok=True)
        return closing(load_catalog("default", **self.connector.properties))

    def table(self):
        with self.catalog() as catalog:
            return catalog.load_table(self.identifier)

    def read(self):
        with self.catalog() as catalog:
            return self.table().scan().to_arrow() if catalog.table_exists(self.identifier) else None

    def write(self, rows):
        with self.catalog() as catalog:
            catalog.create_namespace_if_not_exists(self.connector.namespace)
            table = catalog.create_table_if_not_exists(self.identifier, rows.schema)
        with table.transaction() as transaction:
            with transaction.update_schema() as update:
                update.union_by_name(rows.schema)
            transaction.overwrite(rows) if table.current_snapshot() else transaction.append(rows)

    def drop(self):
        with self.catalog() as catalog:
            catalog.drop_table(self.identifier)


def lake_table(connector, name="items"):
    return (Delta if connector.type == "delta" else Iceberg)(connector, name)


def sql(connector, statement):
    """Runs a statement about one table on a copy in DuckDB, and writes back what it changed."""
    verb, name = re.match(r"(?is)\s*(?=(\w+)).*?\b(?:from|table|into|update) (\w+)", statement).groups()
    table = lake_table(connector, name)
    if verb.lower() == "drop":
        table.drop()
        return []
    with closing(duckdb.connect()) as connection:
        connection.execute("set timezone = 'UTC'")
        if (stored := table.read()) is not None:
            connection.register("stored", stored)
            connection.execute(f"create table {name} as from stored")
        rows = connection.execute(statement).fetchall()
        if verb.lower() == "select":
            return rows
        table.write(connection.sql(f"from {name}").to_arrow_table())
    return []


def has_table(connector, name):
    """Whether there is a table with columns of its own. One that has only ours holds no rows."""
    stored = lake_table(connector, name).read()
    return stored is not None and stored.num_columns > 2


_CLICKHOUSE = """
import json, sys, chdb
print(json.dumps([json.loads(str(chdb.query(q, "JSONCompact")))["data"] for q in json.load(sys.stdin)]))
"""


def clickhouse(connector, *queries, name="items"):
    """Runs queries about the table `items` in ClickHouse, which shares no code with the writers."""
    is_delta, table = connector.type == "delta", lake_table(connector, name)
    location = (table.location if is_delta else table.table().location()).removeprefix("file://")
    source = f"{'deltaLake' if is_delta else 'iceberg'}Local('{location}')"
    settings = "settings output_format_json_quote_decimals = 1, session_timezone = 'UTC'"
    asked = json.dumps([f"{query.replace('from items', f'from {source}')} {settings}" for query in queries])
    argv = [program("python", EMULATORS), "-c", _CLICKHOUSE]
    done = subprocess.run(argv, input=asked, cwd="/", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)
