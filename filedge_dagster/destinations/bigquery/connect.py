"""Opens a table in BigQuery."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import pyarrow as pa

from filedge_dagster.config.connectors.warehouses import BigQueryConnector
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.destinations.bigquery.client import BigQueryClient
from filedge_dagster.destinations.bigquery.types import decimals, spell
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.names import bigquery_column, is_name_character
from filedge_dagster.destinations.packages.table import PackageTable
from filedge_dagster.destinations.schema.arrays import INSTANT, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage
from filedge_dagster.destinations.warehouse import types
from filedge_dagster.destinations.warehouse.store import WarehouseStore

_LONGEST_COLUMN, _LONGEST_TABLE_BYTES = 300, 1024
_HOLDS_ALL = {"NUMERIC(38,9)": ("NUMERIC",), "BIGNUMERIC(76,38)": ("NUMERIC", "BIGNUMERIC")}
"""The decimal types without parameters, and the types whose every value they hold."""


class BigQueryStore(WarehouseStore):
    def storage(self, field: pa.Field) -> ColumnStorage:
        return types.storage(field, decimals, spell)

    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        """Filedge's times are all instants. BigQuery took those without an offset as UTC."""
        if plain_type(field.type) != types.LOCAL_TIME:
            return None
        return ColumnStorage(spell(INSTANT), lambda values: values.cast(INSTANT), arrow=INSTANT)

    def same_type(self, wanted: str, existing: str) -> bool:
        return wanted == existing or wanted.startswith(_HOLDS_ALL.get(existing, ()))

    def column_name(self, field: str) -> str:
        name = bigquery_column(field)
        if len(name) > _LONGEST_COLUMN:
            raise self.mismatch(f"the column name {field!r} has more than {_LONGEST_COLUMN} characters")
        return super().column_name(name)


@contextmanager
def open_table(connector: BigQueryConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    if not all(is_name_character(c) or c == " " for c in name) or len(name.encode()) > _LONGEST_TABLE_BYTES:
        rule = f"at most {_LONGEST_TABLE_BYTES} bytes of letters, digits, spaces, _ and -, with no dataset"
        raise ConfigError("invalid_config", f"dest_table: {name!r} is no name in BigQuery. It allows {rule}")
    with closing(BigQueryClient(connector)) as client:
        yield PackageTable(BigQueryStore(client, name), name)


def peek_table(connector: BigQueryConnector, name: str) -> AbstractContextManager[DestinationTable | None]:
    return open_table(connector, name, False)


def probe(connector: BigQueryConnector) -> None:
    with closing(BigQueryClient(connector)) as client:
        client.rows("SELECT 1")
