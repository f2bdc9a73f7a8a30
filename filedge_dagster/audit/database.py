"""Connections, transactions and locks of the audit database."""

import hashlib
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from filedge_dagster.audit import tables
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.config.connectors import SQLITE_PREFIX, check_audit_url, libpq_url
from filedge_dagster.core.errors import ConfigError, Unavailable, import_extra
from filedge_dagster.core.locks import advisory_key, advisory_lock, file_lock, file_lock_is_held
from filedge_dagster.core.redact import ENCODE_HINT, describe_url, redact_error

BUSY_SECONDS = 120
_USE_WAL = "pragma journal_mode = wal"


class Audit:
    """An audit database. It is migrated when it is first used, and created if `create` allows.

    With `create=False`, a database without our tables reads as empty and is left as it is.
    Every method raises `Unavailable` when the database cannot be used.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        try:
            check_audit_url(url)
        except ValueError as error:
            raise ConfigError("invalid_config", f"the audit database's URL {error}") from None
        self.name, self._url = describe_url(url), url
        self._file = Path(url.removeprefix(SQLITE_PREFIX)) if url.startswith(SQLITE_PREFIX) else None
        self._create = create
        self._ready = False
        self._stand_in: sa.Engine | None = None
        if self._file:
            self._engine = sa.create_engine(
                "sqlite://", creator=self._open_sqlite, poolclass=sa.QueuePool, hide_parameters=True
            )
        else:
            import_extra("psycopg", "postgres")
            self._engine = sa.create_engine(
                "postgresql+psycopg://", creator=self._open_postgres, hide_parameters=True, pool_pre_ping=True
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()
        self._ready, self._stand_in = False, None

    @property
    def on_postgres(self) -> bool:
        return self._file is None

    @property
    def absent(self) -> bool:
        """Whether there is no audit yet, and this object will not create one."""
        if not self._create:
            self._prepare()
        return self._stand_in is not None

    @contextmanager
    def connect(self, *, write: bool = False) -> Iterator[sa.Connection]:
        """One transaction, which commits on leaving."""
        self._prepare()
        with self._translated(), self._transaction(write) as connection:
            yield connection

    @contextmanager
    def reading(self, entry: str) -> Iterator[AuditSession]:
        with self.connect() as connection:
            yield AuditSession(connection, entry)

    @contextmanager
    def writing(self, entry: str) -> Iterator[AuditSession]:
        with self.connect(write=True) as connection:
            if connection.dialect.name == "postgresql":
                # An entry's writers take turns, as in SQLite, so what a transaction reads stays true.
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(advisory_key("books", entry))))
            yield AuditSession(connection, entry)

    @contextmanager
    def lock(self, name: str, *, shared: bool = False) -> Iterator[None]:
        """Hold a lock that dies with this process. Only Postgres can share one."""
        if self._file:
            with self._translated():
                self._file.parent.mkdir(parents=True, exist_ok=True)
            with file_lock(self._lock_file(name), name):
                yield
            return
        with ExitStack() as held:
            with self._translated():
                connection = held.enter_context(closing(self._open_postgres(autocommit=True)))
                held.enter_context(
                    advisory_lock(connection, advisory_key("audit", name), name, shared=shared)
                )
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
        with self._translated():
            self._stored_revision()

    def _lock_file(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        return Path(f"{Path(str(self._file)).resolve()}.{digest}.lock")

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sa.Connection]:
        with (self._stand_in or self._engine).begin() as connection:
            if self._file and write and not connection.info.get("has_large_cache"):
                # Writers touch index pages all over. For a reader, it only costs time.
                connection.exec_driver_sql("pragma cache_size = -65536")
                connection.info["has_large_cache"] = True
            if self._file and not self._stand_in:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        driver = import_extra("psycopg", "postgres") if self.on_postgres else sqlite3
        try:
            yield
        except (sa.exc.DBAPIError, OSError, driver.Error) as error:
            cause = " ".join(redact_error(str(getattr(error, "orig", error)), self._url).split())
            raise Unavailable("audit_unavailable", f"{self.name}: {cause}") from None

    def _open_sqlite(self) -> sqlite3.Connection:
        assert self._file
        self._file.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._file, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("pragma synchronous = full")
        connection.execute("pragma wal_autocheckpoint = 16384")  # A load rewrites its pages several times.
        return connection

    def _open_postgres(self, **options: Any) -> Any:
        psycopg = import_extra("psycopg", "postgres")
        try:
            settings = psycopg.conninfo.conninfo_to_dict(libpq_url(self._url))
        except (psycopg.Error, ValueError):
            settings = None  # The error quotes a part of the URL, which may be the password.
        # With a stray @, libpq would look up a piece of the password as a host.
        if settings is None or re.match(r"\w+://[^/]*(?:@[^/?]*@|/[^?]*@)", libpq_url(self._url)):
            raise ConfigError("invalid_config", f"the audit database's URL is not valid. {ENCODE_HINT}")
        # Without prepared statements, a pooler may give each transaction another session.
        defaults = {"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None}
        return psycopg.connect(**defaults | settings | options)

    def _stored_revision(self) -> str | None:
        if self._file and not self._file.exists():
            return None
        with self._transaction(write=False) as connection:
            return _revision(connection)

    def _prepare(self) -> None:
        if self._ready:
            return
        with self._translated():
            revision = self._stored_revision()
            if revision is None and not self._create:
                self._stand_in = sa.create_engine("sqlite://")
                tables.metadata.create_all(self._stand_in, checkfirst=False)
            elif revision != tables.REVISION:
                self._migrate()
        self._ready = True

    def _migrate(self) -> None:
        if self._file:
            self._use_write_ahead_log()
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

    def _use_write_ahead_log(self) -> None:
        """Lets readers work during a run. This statement does not wait for a lock by itself."""
        with closing(self._open_sqlite()) as connection:
            try:
                connection.execute(_USE_WAL)
            except sqlite3.OperationalError:
                _while_busy(lambda: connection.execute(_USE_WAL))


def _while_busy(attempt: Callable[[], object]) -> None:
    from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

    Retrying(
        retry=retry_if_exception(lambda error: "BUSY" in getattr(error, "sqlite_errorname", "")),
        stop=stop_after_delay(BUSY_SECONDS),
        wait=wait_fixed(0.02),
        reraise=True,
    )(attempt)


_VERSION = sa.Table(
    tables.VERSION_TABLE, sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(tables.VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION.c.version_num))
    return revision
