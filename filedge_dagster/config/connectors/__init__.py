"""Settings for the destinations, with a model for each kind, and for the audit database."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from filedge_dagster.config.connectors.databases import SQLITE_PREFIX as SQLITE_PREFIX
from filedge_dagster.config.connectors.databases import DatabaseConnector as DatabaseConnector
from filedge_dagster.config.connectors.databases import check_audit_url as check_audit_url
from filedge_dagster.config.connectors.databases import libpq_url as libpq_url
from filedge_dagster.config.connectors.lakes import DeltaConnector, IcebergConnector
from filedge_dagster.config.connectors.warehouses import BigQueryConnector, SnowflakeConnector
from filedge_dagster.core.settings import suggest

_AnyConnector = DatabaseConnector | DeltaConnector | IcebergConnector | SnowflakeConnector | BigQueryConnector

_DATABRICKS = (
    "Databricks is reached through Delta Lake. Load with `{type: delta, url: s3://BUCKET/PREFIX}` or an "
    "abfss:// or gs:// URL, and then register each table once: "
    "CREATE TABLE catalog.schema.orders USING DELTA LOCATION 's3://BUCKET/PREFIX/orders'"
)


def _check_type(data: Any) -> Any:
    if isinstance(data, dict):
        types = [
            name for m in get_args(_AnyConnector) for name in get_args(m.model_fields["type"].annotation)
        ]
        if data.get("type") == "databricks":
            raise ValueError(_DATABRICKS)
        if (name := data.get("type")) not in types:
            raise ValueError(
                f"{f'unknown type {name!r}' if name else 'needs a type'}. {suggest(str(name), types)}"
            )
    return data


Connector = Annotated[_AnyConnector, Field(discriminator="type"), BeforeValidator(_check_type)]
