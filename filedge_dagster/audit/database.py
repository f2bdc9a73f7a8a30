"""Connections, transactions and locks of the audit database."""

import hashlib
import logging
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from filedge_dagster.audit import tables
from filedge_dagster.audit.books import Books
from filedge_dagster.config.connectors import SQLITE_PREFIX, check_audit_url, libpq_url
from filedge_dagster.core.errors import ConfigError, Unavailable, import_extra
from filedge_dagster.core.locks import advisory_key, file_lock, file_lock_is_held
from filedge_dagster.core.redact import ENCODE_HINT, describe_url, redact_error

log = logging.getLogger(__name__)

BUSY_SECONDS = 120


class Audit:
    """An audit database. It is created, or migrated, on first use.

    With `create=False`, a SQLite file that does not exist reads as empty and stays absent.
    Every method raises `Unavailable` when the database cannot be used.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        try:
            check_audit_url(url)
        except ValueError as error:
            raise ConfigError("invalid_config", f"the audit database's URL {error}") from None
        self.name, self._url = describe_url(url), url
        self._file = Path(url.removeprefix(SQLITE_PREFIX)) if url.startswith(SQLITE_PREFIX) else None
        self.absent = not create and self._file is not None and not self._file.exists()
        self._ready = False
        if self._file:
            self._engine = sa.create_engine(
                "sqlite://", creator=self._open_sqlite, poolclass=sa.QueuePool, hide_parameters=True
            )
        else:
            psycopg = import_extra("psycopg", "postgres")
            self._engine = sa.create_engine(
                "postgresql+psycopg://",
                creator=lambda: _open_postgres(psycopg, libpq_url(url)),
                hide_parameters=True,
                pool_pre_ping=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()
        self._ready = False

    @property
    def on_postgres(self) -> bool:
        return self._file is None

    @contextmanager
    def connect(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """One transaction, which commits on leaving."""
        with self._translated():
            if not self._ready:
                self._migrate()
                self._ready = True
            with self._transaction(write) as connection:
                yield connection

    @contextmanager
    def reading(self, entry: str) -> Iterator[Books]:
        with self.connect() as connection:
            yield Books(connection, entry)

    @contextmanager
    def writing(self, entry: str) -> Iterator[Books]:
        with self.connect(write=True) as connection:
            if self.on_postgres:
                # An entry's writers take turns, as in SQLite, so what a transaction reads stays true.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(advisory_key("books", entry))))
            yield Books(connection, entry)

    @contextmanager
    def lock(self, name: str, *, shared: bool = False) -> Iterator[None]:
        """Hold a lock that dies with this process. Only Postgres can share one."""
        if self._file:
            with self._translated():
                self._file.parent.mkdir(parents=True, exist_ok=True)
            with file_lock(self._lock_file(name), name):
                yield
            return
        suffix, key = "_shared" if shared else "", advisory_key("audit", name)
        with self._session() as session:
            with self._translated():
                session.exec_driver_sql(_LOCK_SESSION)
                if not session.exec_driver_sql(f"select pg_try_advisory_lock{suffix}({key})").scalar():
                    log.info("Waiting for another run that is using %s", name)
                    session.exec_driver_sql(f"select pg_advisory_lock{suffix}({key})")
            yield

    def is_locked(self, name: str, *, shared: bool = False) -> bool:
        """Whether `lock` would have to wait."""
        if self._file:
            return file_lock_is_held(self._lock_file(name))
        attempt = (
            f"select pg_try_advisory_xact_lock{'_shared' if shared else ''}({advisory_key('audit', name)})"
        )
        with self._translated(), self._transaction(write=False) as connection:
            return not connection.exec_driver_sql(attempt).scalar()

    def probe(self) -> None:
        """Check that the database answers, and create nothing."""
        with self._translated(), self._transaction(write=False) as connection:
            _revision(connection)

    def _lock_file(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        return Path(f"{Path(str(self._file)).resolve()}.{digest}.lock")

    @contextmanager
    def _session(self) -> Iterator[sa.Connection]:
        with self._translated():
            session = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        try:
            yield session
        finally:
            session.invalidate()  # Ending the session frees its locks, even if the server has restarted.
            session.close()

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            if self._file and write:  # Writers touch index pages all over. For a reader, it only costs time.
                connection.exec_driver_sql("pragma cache_size = -65536")
            if self._file:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            cause = " ".join(redact_error(str(getattr(error, "orig", error)), self._url).split())
            raise Unavailable("audit_unavailable", f"{self.name}: {cause}") from None

    def _open_sqlite(self) -> sqlite3.Connection:
        assert self._file
        if self.absent:
            return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._file, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                connection.execute("pragma journal_mode = wal")  # Readers then never wait for a run.
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname.startswith("SQLITE_READONLY"):
                    break
                # This statement does not wait for a lock by itself.
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        connection.execute("pragma synchronous = full")
        return connection

    def _migrate(self) -> None:
        with self._transaction(write=False) as connection:
            if _revision(connection) == tables.REVISION:
                return
        with self._transaction(write=True) as connection:
            if self.on_postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(advisory_key("schema"))))
            revision = _revision(connection)
            if revision is None:
                # A new database needs no history replayed, and importing Alembic would slow every first run.
                tables.metadata.create_all(connection, checkfirst=False)
                _VERSION.create(connection, checkfirst=True)
                connection.execute(_VERSION.insert().values(version_num=tables.REVISION))
            elif revision > tables.REVISION:
                cause = f"written by a newer filedge-dagster (revision {revision}). Upgrade this one"
                raise Unavailable("audit_unavailable", f"{self.name}: {cause}")
            elif revision < tables.REVISION:
                from filedge_dagster.audit.migrations import upgrade

                upgrade(connection)


# The lock of a machine that has vanished is freed in a minute. No timeout may end a live one, or a wait.
_LOCK_SESSION = """
    select set_config(name, value, false) from (values
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
        ('idle_session_timeout', '0'), ('statement_timeout', '0'), ('lock_timeout', '0')
    ) as wanted (name, value) where current_setting(name, true) is not null"""
_VERSION = sa.Table(
    tables.VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(tables.VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION.c.version_num))
    return revision


def _open_postgres(psycopg: Any, url: str) -> Any:
    try:
        settings = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):  # The message quotes a part of the URL, which may be the password.
        settings = None
    # With a stray @, libpq would look up a piece of the password as a host.
    if settings is None or re.match(r"\w+://[^/]*(?:@[^/?]*@|/[^?]*@)", url):
        raise ConfigError("invalid_config", f"the audit database's URL is not valid. {ENCODE_HINT}")
    return psycopg.connect(**{"connect_timeout": 10, "client_encoding": "utf8", **settings})
