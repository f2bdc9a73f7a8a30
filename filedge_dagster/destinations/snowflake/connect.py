"""Opens a table in Snowflake."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import pyarrow as pa

from filedge_dagster.config.connectors.warehouses import SnowflakeConnector
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.destinations.contract import DestinationTable
from filedge_dagster.destinations.packages.table import PackageTable
from filedge_dagster.destinations.schema.arrays import INSTANT, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage
from filedge_dagster.destinations.snowflake.client import SnowflakeClient
from filedge_dagster.destinations.snowflake.types import decimals, spell
from filedge_dagster.destinations.warehouse import types
from filedge_dagster.destinations.warehouse.store import WarehouseStore

_LONGEST_NAME = 255
_RESERVED = {"LOCALTIME", "LOCALTIMESTAMP", *(f"CURRENT_{w}" for w in ("DATE", "TIME", "TIMESTAMP", "USER"))}


class SnowflakeStore(WarehouseStore):
    def storage(self, field: pa.Field) -> ColumnStorage:
        return types.storage(field, decimals, spell)

    def filedge_storage(self, field: pa.Field) -> ColumnStorage | None:
        """Filedge's times have no zone, so an instant goes in as the time in UTC."""
        if plain_type(field.type) != INSTANT:
            return None
        local = types.LOCAL_TIME
        return ColumnStorage(spell(local), lambda values: values.cast(local), arrow=local)

    def same_type(self, wanted: str, existing: str) -> bool:
        """A column that was made as INTEGER or NUMBER holds every whole number."""
        return wanted == existing or (existing == "NUMBER(38,0)" and wanted.endswith(",0)"))

    def column_name(self, field: str) -> str:
        if len(field) > _LONGEST_NAME:
            raise self.mismatch(f"the column name {field!r} has more than {_LONGEST_NAME} characters")
        return f"{field}_" if field in _RESERVED else super().column_name(field)


@contextmanager
def open_table(connector: SnowflakeConnector, name: str, shared: bool) -> Iterator[DestinationTable]:
    if len(name) > _LONGEST_NAME:
        raise ConfigError("invalid_config", f"dest_table: Snowflake allows {_LONGEST_NAME} characters")
    with closing(SnowflakeClient(connector)) as client:
        yield PackageTable(SnowflakeStore(client, name), name)


def peek_table(connector: SnowflakeConnector, name: str) -> AbstractContextManager[DestinationTable | None]:
    return open_table(connector, name, False)


def probe(connector: SnowflakeConnector) -> None:
    with closing(SnowflakeClient(connector)) as client:
        if client.rows("SELECT CURRENT_SCHEMA()")[0][0] is None:
            raise Unavailable("destination_unavailable", f"{client.namespace}: the role sees no such schema")
