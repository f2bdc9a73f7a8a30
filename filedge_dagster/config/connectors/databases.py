"""Settings for DuckDB, SQLite and Postgres, and the checks on a database's URL."""

import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from filedge_dagster.config.connectors.base import ConnectorSettings
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.settings import anchor_path, anchor_sqlite_url

SQLITE_PREFIX = "sqlite:///"


def is_postgres_url(url: str) -> bool:
    return "://" in url and url.split("://")[0].split("+")[0] in ("postgres", "postgresql")


def libpq_url(url: str) -> str:
    """A Postgres URL without SQLAlchemy's driver name."""
    return f"postgresql://{url.split('://', 1)[1]}" if is_postgres_url(url) else url


def check_audit_url(url: str) -> str:
    in_a_file = url.startswith(SQLITE_PREFIX) and url.removeprefix(SQLITE_PREFIX) not in ("", ":memory:")
    if not in_a_file and not is_postgres_url(url):
        raise ValueError("must be sqlite:///FILE or postgresql://…")
    return url


class DatabaseConnector(ConnectorSettings):
    """A destination database."""

    type: Literal["duckdb", "sqlite", "postgres"]
    path: str | None = Field(default=None, description="The DuckDB or SQLite file.")
    url: str | None = Field(
        default=None, repr=False, description="`sqlite:///FILE`, or a Postgres URL; else `DATABASE_URL`."
    )
    lock_timeout_seconds: float = Field(
        default=60, ge=0, description="How long to wait for another program, or for a server that restarts."
    )

    @model_validator(mode="after")
    def _names_a_database(self) -> Self:
        if self.type == "postgres":
            if self.path:
                raise ValueError("postgres takes url, not path")
        elif self.url and (self.type == "duckdb" or not self.url.startswith(SQLITE_PREFIX)):
            raise ValueError("duckdb takes path; sqlite takes path, or a url that starts with sqlite:///")
        elif not self.file or ":memory:" in self.file or "://" in self.file or self.file.startswith("md:"):
            raise ValueError(f"{self.type} needs the path of a local file")
        return self

    @property
    def file(self) -> str:
        return self.path or (self.url or "").removeprefix(SQLITE_PREFIX)

    @property
    def postgres_url(self) -> str:
        if not (url := self.url or os.environ.get("DATABASE_URL")):
            raise ConfigError("invalid_config", "connector: postgres needs url, or DATABASE_URL")
        return libpq_url(url)

    def table_address(self, name: str) -> tuple[object, ...]:
        schema, _, table = name.lower().partition(".")
        if self.type == "postgres":
            *server, default_schema = _postgres_address(self.url or os.environ.get("DATABASE_URL", ""))
            return (*server, schema, table) if table else (*server, default_schema, schema)
        try:
            status = os.stat(self.file)
            file: object = (status.st_dev, status.st_ino)
        except OSError:
            file = os.path.realpath(self.file)
        return (file, schema, table) if table else (file, "main", schema)

    def anchored(self, base: Path) -> Self:
        path = self.path and anchor_path(self.path, base)
        return self.model_copy(update={"path": path, "url": self.url and anchor_sqlite_url(self.url, base)})


def _postgres_address(url: str) -> tuple[str, ...]:
    """Returns a URL's host, port, database and default schema, or the URL itself if it cannot be parsed."""
    url = libpq_url(url)
    try:
        import psycopg
    except ImportError:
        return url, "public"
    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        return url, "public"

    def setting(key: str, variable: str, default: str = "") -> str:
        return str(given.get(key) or os.environ.get(variable, default))

    host = setting("host", "PGHOST", setting("hostaddr", "PGHOSTADDR")).lower()
    search_path = re.search(r"search_path=\"?(\w+)", setting("options", "PGOPTIONS"))
    return (
        "localhost" if host in ("", "127.0.0.1", "::1") else host,
        setting("port", "PGPORT", "5432"),
        setting("dbname", "PGDATABASE", setting("user", "PGUSER")),
        setting("service", "PGSERVICE"),
        search_path[1].lower() if search_path else "public",
    )
