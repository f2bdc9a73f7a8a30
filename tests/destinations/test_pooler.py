"""Postgres behind a pooler in transaction mode."""

import psycopg
import pytest

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.core.errors import Unavailable
from tests.conformance.test_changes import apply, delivery, rows
from tests.destinations.support import NOW, Destination, append, committing, load_while_another_waits, marker
from tests.support.postgres import PgBouncer

ADVISORY_LOCKS = """
    pg_locks where locktype = 'advisory'
    and database = (select oid from pg_database where datname = current_database())"""


@pytest.fixture
def pooled(postgres, server):
    with PgBouncer(postgres) as pooler:
        yield Destination(DatabaseConnector(type="postgres", url=pooler.in_front_of(server.connector.url)))


def test_runs_take_turns_and_leave_no_lock(pooled, server, caplog):
    load_while_another_waits(pooled, caplog)
    assert server.sql("select id from items order by id") == [(1,), (2,)]
    assert server.sql(f"select count(*) from {ADVISORY_LOCKS}") == [(0,)]


def test_settings_hold_in_each_transaction_and_reach_no_other_client(pooled, server):
    database = server.connector.url.rsplit("/", 1)[1]
    server.sql(*(f"alter database {database} set {s}" for s in ("datestyle = German", "lock_timeout = '7s'")))
    with pooled.open() as table:
        for sequence in range(8):
            apply(table, delivery("a", (1, sequence, "x")))
        with committing(table) as staging:
            staging.commit([(None, marker("a", event_time=NOW))])
        assert table.markers() == {"a": marker("a", event_time=NOW)}
    assert rows(server) == [(1, "x", "a")]
    with psycopg.connect(pooled.connector.url, autocommit=True, prepare_threshold=None) as connection:
        assert {connection.execute("show lock_timeout").fetchone() for _ in range(4)} == {("7s",)}


def test_a_run_that_lost_its_lock_commits_nothing(pooled, server):
    with pooled.open() as table:
        server.sql(f"select pg_terminate_backend(pid, 60000) from {ADVISORY_LOCKS}")
        with pytest.raises(Unavailable, match="held the table's lock"), committing(table) as staging:
            append(staging, {"id": [1]})
        assert table.columns() is None


def test_the_lock_does_not_hold_vacuum_back(server):
    with server.open():
        holder = f"pid in (select pid from {ADVISORY_LOCKS})"
        assert server.sql(f"select backend_xmin from pg_stat_activity where {holder}") == [(None,)]
