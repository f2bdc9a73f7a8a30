"""Writes Arrow batches to a database, a lake or a warehouse. Each one's package is imported on first use."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from filedge_dagster.core.errors import import_extra
from filedge_dagster.destinations.names import check_table_name
from filedge_dagster.destinations.retry import wait_once as wait_once
from filedge_dagster.destinations.reuse import reusing_databases as reusing_databases

if TYPE_CHECKING:
    from filedge_dagster.config.connectors import Connector
    from filedge_dagster.destinations.contract import DestinationTable

_LIBRARIES = {
    "postgres": "psycopg",
    "delta": "deltalake",
    "iceberg": "pyiceberg",
    "snowflake": "snowflake.connector",
    "bigquery": "google.cloud.bigquery",
}
"""The library that each type needs. It comes with the extra of that type's name."""


def open_table(
    connector: Connector, name: str, *, shared: bool = False
) -> AbstractContextManager[DestinationTable]:
    """Opens a table, which need not exist, and holds its lock. Waits for as long as another run holds it.

    In Postgres, runs that ask for `shared` hold the lock together. They may append at the same time, and
    where they clash one gets `MarkerConflict`. DuckDB and SQLite have one lock for the file, never shared.
    A lake or a warehouse has no lock: of two runs that commit on the same head, one gets `MarkerConflict`.
    """
    check_table_name(name)
    opened: AbstractContextManager[DestinationTable] = _backend(connector).open_table(connector, name, shared)
    return opened


def peek_table(connector: Connector, name: str) -> AbstractContextManager[DestinationTable | None]:
    """Opens a table for `schema_changes` alone. Creates nothing, and waits for no run.

    Gives None if the database does not exist yet, or is in use.
    """
    check_table_name(name)
    opened: AbstractContextManager[DestinationTable | None] = _backend(connector).peek_table(connector, name)
    return opened


def probe(connector: Connector) -> None:
    """Raises `Unavailable` unless a load could use the destination. Creates nothing and waits for no lock."""
    _backend(connector).probe(connector)


def _backend(connector: Connector) -> Any:
    if library := _LIBRARIES.get(connector.type):
        import_extra(library, connector.type)
    return importlib.import_module(f"{__name__}.{connector.type}.connect")
