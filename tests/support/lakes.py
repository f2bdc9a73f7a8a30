"""Reads and changes a lake's tables as another program would: through the format's own library."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa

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
        table.write(connection.execute(f"from {name}").to_arrow_table())
    return []


def has_table(connector, name):
    """Whether there is a table with columns of its own. One that has only ours holds no rows."""
    stored = lake_table(connector, name).read()
    return stored is not None and stored.num_columns > 2
