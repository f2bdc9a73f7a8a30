"""Loads an Iceberg catalog, and opens a table in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from pyiceberg.catalog import Catalog, load_catalog

from filedge_dagster.config.connectors.lakes import IcebergConnector
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations import files
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.errors import as_unavailable, secrets_in
from filedge_dagster.destinations.iceberg.files import DurableFileIO
from filedge_dagster.destinations.iceberg.format import IcebergFormat
from filedge_dagster.destinations.lake.disk import make_folder
from filedge_dagster.destinations.lake.store import LakeStore
from filedge_dagster.destinations.names import check_folder_name
from filedge_dagster.destinations.packages.table import PackageTable
from filedge_dagster.destinations.retry import retry

_RACE_SECONDS = 1
"""How long to retry loading an SQL catalog, whose own tables another run may be creating."""


@contextmanager
def open_table(connector: IcebergConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    check_folder_name(name)
    if file := connector.catalog_file:
        with _errors(connector):
            make_folder(file.parent)
    with closing(retry(lambda: _load(connector), Unavailable, _RACE_SECONDS)) as catalog:
        yield _table(connector, catalog, name)


@contextmanager
def peek_table(connector: IcebergConnector, name: str) -> Iterator[DestinationTable | None]:
    check_folder_name(name)
    with _existing_catalog(connector) as catalog:
        yield _table(connector, catalog, name) if catalog else None


def probe(connector: IcebergConnector) -> None:
    if folder := connector.warehouse_folder:
        files.check_folder(folder)
    with _existing_catalog(connector) as catalog, _errors(connector):
        if catalog:
            catalog.namespace_exists(connector.namespace)


@contextmanager
def _existing_catalog(connector: IcebergConnector) -> Iterator[Catalog | None]:
    """Loads the catalog without creating anything. Yields None for an SQL catalog that is not there yet."""
    if (file := connector.catalog_file) and not files.check_writable(Path(file)):
        yield None
        return
    with closing(_load(connector, init_catalog_tables="false")) as catalog:
        has_tables = True
        if engine := getattr(catalog, "engine", None):
            from sqlalchemy import inspect

            with _errors(connector):
                has_tables = inspect(engine).has_table("iceberg_tables")
        yield catalog if has_tables else None


def _load(connector: IcebergConnector, **extra: str) -> Catalog:
    properties = connector.properties
    name = properties.pop("name", "default")
    if connector.warehouse_folder:
        properties.setdefault("py-io-impl", f"{DurableFileIO.__module__}.{DurableFileIO.__name__}")
    with _errors(connector):
        return load_catalog(name, **properties | extra)


def _table(connector: IcebergConnector, catalog: Catalog, name: str) -> DestinationTable:
    secrets = secrets_in(catalog.properties)  # The library's own config file and variables may add some.
    return PackageTable(LakeStore(IcebergFormat(catalog, f"{connector.namespace}.{name}", secrets)), name)


def _errors(connector: IcebergConnector) -> AbstractContextManager[None]:
    return as_unavailable("the Iceberg catalog", secrets_in(connector.catalog))
