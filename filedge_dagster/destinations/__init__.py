"""Writes Arrow batches to DuckDB, SQLite or Postgres. A database's package is imported on first use."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from filedge_dagster.core.errors import import_extra
from filedge_dagster.destinations.names import check_table_name
from filedge_dagster.destinations.retry import wait_once as wait_once

if TYPE_CHECKING:
    from filedge_dagster.config.connectors import Connector
    from filedge_dagster.destinations.contract import DestinationTable


def open_table(
    connector: Connector, name: str, *, shared: bool = False
) -> AbstractContextManager[DestinationTable]:
    """Opens a table, which need not exist, and holds its lock. Waits for as long as another run holds it.

    In Postgres, runs that ask for `shared` hold the lock together. They may append at the same time, and
    where they clash one gets `MarkerConflict`. DuckDB and SQLite have one lock for the file, never shared.
    """
    check_table_name(name)
    opened: AbstractContextManager[DestinationTable] = _backend(connector).open_table(connector, name, shared)
    return opened


def probe(connector: Connector) -> None:
    """Raises `Unavailable` unless a load could use the destination. Creates nothing and waits for no lock."""
    _backend(connector).probe(connector)


def _backend(connector: Connector) -> Any:
    if connector.type == "postgres":
        import_extra("psycopg", "postgres")
    return importlib.import_module(f"{__name__}.{connector.type}.connect")
