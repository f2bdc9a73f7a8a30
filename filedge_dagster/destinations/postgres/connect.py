"""Connects to Postgres and takes a table's lock."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from filedge_dagster.config.connectors import DatabaseConnector
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.names import MARKER_TABLE
from filedge_dagster.destinations.postgres.database import Postgres
from filedge_dagster.destinations.postgres.naming import locate
from filedge_dagster.destinations.postgres.session import PostgresSession, one_line
from filedge_dagster.destinations.retry import DatabaseBusy, retry, retry_while_busy
from filedge_dagster.destinations.sql.table import SqlTable

_RESTART_GAP_SECONDS = 2
"""How long to retry a server that does not answer. One that restarts does that for a moment."""
_PEEK_WAIT_MS = 5000
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5"),
    "fallback_application_name": "filedge-dagster",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


@contextmanager
def open_table(connector: DatabaseConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    timeout = connector.lock_timeout_seconds
    with closing(PostgresSession(_connect(connector, timeout), shared)) as session:
        place = locate(session, name)
        with closing(_connect(connector, timeout)) as holder, session.locked(holder, place[0], place[1]):
            if not shared:  # Any other lock is then another program's.
                session.lock_timeout_ms = max(int(min(timeout * 1000, 2**31 - 1)), 1)
            # The run that had the lock may have created the table.
            yield SqlTable(Postgres(session, locate(session, name)), name)


@contextmanager
def peek_table(connector: DatabaseConnector, name: str) -> Iterator[DestinationTable | None]:
    with closing(PostgresSession(_connect(connector, 0))) as session:
        session.lock_timeout_ms = _PEEK_WAIT_MS
        yield SqlTable(Postgres(session, locate(session, name)), name)


def probe(connector: DatabaseConnector) -> None:
    with closing(PostgresSession(_connect(connector, 0))) as session:
        read_only, may_write = session.query(f"""
            SELECT current_setting('transaction_read_only') = 'on', coalesce(
                has_table_privilege(to_regclass('{MARKER_TABLE}'), 'INSERT'),
                has_schema_privilege(current_schema(), 'CREATE'))""")[0]
        if read_only or not may_write:
            cause = "the database is read-only" if read_only else f"no permission to write {MARKER_TABLE}"
            raise Unavailable("destination_unavailable", f"{session.where}: {cause}")


class _NoAnswer(Unavailable):
    """The server does not answer, and may be between stopping and starting."""


def _connect(connector: DatabaseConnector, timeout: float) -> psycopg.Connection[Any]:
    """Connects, and waits up to `timeout` for a server that is starting or has no free connection."""
    conninfo, gap = _conninfo(connector.postgres_url), min(timeout, _RESTART_GAP_SECONDS)
    gap_ends, seen_starting = time.monotonic() + gap, False

    def attempt() -> psycopg.Connection[Any]:
        nonlocal seen_starting
        try:
            return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            cause = re.sub(r'\b(user|role) "[^"]*"', r"\1 ***", one_line(error))
            timed_out = isinstance(error, psycopg.errors.ConnectionTimeout)
        state = pq.Ping.NO_RESPONSE if timed_out else pq.PGconn.ping(conninfo.encode())
        seen_starting = seen_starting or state == pq.Ping.REJECT
        full = re.search("too many (clients|connections)|connection slots|no more connections", cause)
        # It may have come up between the attempt and the ping.
        just_up = re.search("Connection refused|the database system is", cause) and state == pq.Ping.OK
        kind = _NoAnswer if state == pq.Ping.NO_RESPONSE and time.monotonic() < gap_ends else Unavailable
        if full or just_up or (seen_starting and state != pq.Ping.OK):
            kind = DatabaseBusy
        raise kind("destination_unavailable", f"cannot connect to Postgres: {cause}")

    return retry_while_busy(lambda: retry(attempt, _NoAnswer, gap), timeout, conninfo)


def _conninfo(url: str) -> str:
    """Parses the URL and adds defaults. It hides libpq's errors, which may quote the password."""
    cause = "connector: the Postgres url is not valid. Percent-encode any of @ / % ? in a password"
    invalid = ConfigError("invalid_config", cause)
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        raise invalid from None
    stray_at = "@" in str(given.get("host", ""))[1:] or re.match(r"\w+://[^/?]*/[^?]*@", url)
    if stray_at or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise invalid
    return make_conninfo(**{**_DEFAULTS, **given, "client_encoding": "UTF8"})  # type: ignore[arg-type]
