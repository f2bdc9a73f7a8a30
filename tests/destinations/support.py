"""A destination as a test sees it: through the product, and through the database's own driver."""

import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import duckdb
import psycopg
import pyarrow as pa
from pydantic import TypeAdapter

from filedge_dagster.config.connectors import Connector
from filedge_dagster.destinations import open_table
from filedge_dagster.destinations.contract import HASH_COLUMN, Drift, Marker
from filedge_dagster.destinations.names import quote
from filedge_dagster.destinations.sql.load import SqlLoad
from tests.support import lakes
from tests.support.tools import wait_for

NOW = datetime(2026, 5, 25, 10, 30, 0, 123456, tzinfo=UTC)


def hashed(rows, content_hash="a"):
    """A batch of one delivery, from a table or a dict of columns."""
    rows = pa.table(rows)
    indices = pa.repeat(pa.scalar(0, pa.int32()), rows.num_rows)
    return rows.append_column(HASH_COLUMN, pa.DictionaryArray.from_arrays(indices, [content_hash]))


def marker(content_hash, sequence=1, **fields):
    return Marker(content_hash, content_hash, f"{content_hash}.csv", 10, NOW, 2, sequence=sequence)._replace(
        **fields
    )


def append(staging, rows, content_hash="a"):
    staging.stage(pa.table(rows).schema, [hashed(rows, content_hash)], NOW)


@contextmanager
def committing(table, drift=Drift.DATA):
    """A load that commits on leaving, unless the test has committed it."""
    with table.begin(drift) as staging:
        yield staging
        if not staging.is_committed:
            staging.commit()


class Destination:
    """A database. The conformance suite needs only `rows`, `drop`, `empty` and `committer` of a subclass."""

    has_head = False
    """Whether runs commit by a head, in place of holding a lock."""
    survives_kills = True
    """False for an emulator that keeps a dead client's transaction open."""
    keeps_column_order = True
    """False where a column that takes another type becomes the last."""
    renames_decimals = True
    """False for an emulator that loses a decimal column's digits when it is renamed."""

    def __init__(self, connector):
        """Takes a connector, or its keys."""
        self.connector = TypeAdapter(Connector).validate_python(connector)
        self.settings = self.connector.model_dump(exclude_unset=True)
        self.kind = self.connector.type

    def rows(self, *columns, name="items"):
        """These columns of all rows, sorted, and read without the product."""
        return ordered(self.sql(f"select {', '.join(map(quote, columns))} from {name}"))

    def drop(self):
        self.sql("drop table items")

    def empty(self):
        self.sql("delete from items")

    def committer(self):
        """The class, and the name of its method, that sends a commit and waits for the answer."""
        return SqlLoad, "commit"

    def waiting(self, seconds):
        return Destination(self.connector.model_copy(update={"lock_timeout_seconds": seconds}))

    def open(self, name="items", **options):
        return open_table(self.connector, name, **options)

    def load(self, rows, content_hash="a", name="items", drift=Drift.DATA):
        with self.open(name) as table, committing(table, drift) as staging:
            append(staging, rows, content_hash)

    def connect(self):
        if self.kind == "postgres":
            return psycopg.connect(self.connector.url, autocommit=True, options="-c timezone=UTC")
        if self.kind == "sqlite":
            return sqlite3.connect(self.connector.path, isolation_level=None)
        connection = duckdb.connect(self.connector.path)
        connection.execute("set timezone = 'UTC'")
        return connection

    def sql(self, *statements):
        """The rows of the last statement."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def pick(self, **by_kind):
        return by_kind[self.kind]

    def instant(self, moment):
        """A timestamp as the driver gives it back."""
        return moment.isoformat() if self.kind == "sqlite" else moment


class LakeDestination(Destination):
    has_head = True

    def sql(self, *statements):
        return [lakes.sql(self.connector, statement) for statement in statements][-1]

    def table(self, name="items"):
        return lakes.lake_table(self.connector, name)

    def committer(self):
        from filedge_dagster.destinations.lake.store import LakeStore

        return LakeStore, "commit"


def ordered(rows):
    """Sorts rows, with NULL first."""
    return sorted(map(tuple, rows), key=lambda row: [(value is not None, value) for value in row])


def load_while_another_waits(destination, caplog):
    """Loads id 1 while a second run, which loads id 2, waits for the table's lock."""
    caplog.set_level(logging.INFO)
    with ThreadPoolExecutor() as pool:
        with destination.open() as table:
            second = pool.submit(destination.load, {"id": [2]}, "b")
            wait_for(lambda: "Waiting for another run" in caplog.text, "the second run to wait")
            with committing(table) as staging:
                append(staging, {"id": [1]})
            assert table.rows_by_hash() == {"a": 1}
        second.result()
