"""Writes Arrow batches to DuckDB, SQLite or Postgres. A backend is imported when it is first used."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol, cast

from filedge_dagster.core.errors import import_extra
from filedge_dagster.destinations.retry import wait_once
from filedge_dagster.destinations.sql.names import check_table_name

if TYPE_CHECKING:
    from filedge_dagster.config.connectors import Connector
    from filedge_dagster.destinations.contract import DestinationTable

__all__ = ["open_table", "probe", "wait_once"]


class _Backend(Protocol):
    def open_table(
        self, connector: Connector, name: str, shared: bool
    ) -> AbstractContextManager[DestinationTable]: ...

    def probe(self, connector: Connector) -> None: ...


def open_table(
    connector: Connector, name: str, *, shared: bool = False
) -> AbstractContextManager[DestinationTable]:
    """Open a table, which need not exist, and hold its lock. Waits for as long as another run holds it.

    In Postgres, runs that ask for `shared` hold the lock together. They may append at the same time, and
    where they clash one gets `MarkerConflict`. DuckDB and SQLite have one lock for the file, never shared.
    """
    check_table_name(name)
    return _backend(connector).open_table(connector, name, shared)


def probe(connector: Connector) -> None:
    """Raise `Unavailable` unless a load could use the destination. Creates nothing and waits for no lock."""
    _backend(connector).probe(connector)


def _backend(connector: Connector) -> _Backend:
    if connector.type == "postgres":
        import_extra("psycopg", "postgres")
    return cast(_Backend, importlib.import_module(f"{__name__}.{connector.type}.connect"))
