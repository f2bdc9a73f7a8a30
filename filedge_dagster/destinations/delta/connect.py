"""Opens a Delta table on a disk or in an object store."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from filedge_dagster.config.connectors.lakes import DeltaConnector
from filedge_dagster.core.redact import redact_url
from filedge_dagster.destinations import files
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.delta.format import DeltaFormat
from filedge_dagster.destinations.errors import as_unavailable, secrets_in
from filedge_dagster.destinations.lake.store import LakeStore
from filedge_dagster.destinations.names import PREFIX, check_folder_name
from filedge_dagster.destinations.packages.table import PackageTable


def open_table(
    connector: DeltaConnector, name: str, shared: bool
) -> AbstractContextManager[DestinationTable]:
    check_folder_name(name)
    with _errors(connector):
        table = DeltaFormat(f"{connector.root}/{name}", connector.client_options)
    return nullcontext(PackageTable(LakeStore(table), name))


def peek_table(connector: DeltaConnector, name: str) -> AbstractContextManager[DestinationTable | None]:
    return open_table(connector, name, False)


def probe(connector: DeltaConnector) -> None:
    if "://" not in connector.root:
        files.check_folder(Path(connector.root))
        return
    with _errors(connector):
        DeltaFormat(f"{connector.root}/{PREFIX}probe", connector.client_options).refresh()


def _errors(connector: DeltaConnector) -> AbstractContextManager[None]:
    return as_unavailable(redact_url(connector.root), secrets_in(connector.client_options))
