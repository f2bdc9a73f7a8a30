"""The fields of a lineage manifest. They are checked as plain dicts, which keeps large graphs quick."""

from functools import cache
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Version = str | int | float

MODES = ("webhook", "etl", "cdc")
EDGE_TYPES = frozenset(
    {"produces", "publishes", "dead_letters_to", "transforms", "emits", "syncs_to", "writes", "derives"}
    | {"reads", "queries", "serves", "documents", "triggers", "backfills", "retries_from"}
)


class ManifestFields(TypedDict):
    namespace: str
    nodes: list[Any]
    edges: list[Any]


class NodeEntry(TypedDict):
    id: Name
    type: str
    name: str
    namespace: str
    version: Version
    attrs: dict[str, Any]


class EdgePolicy(TypedDict, total=False):
    retention_days: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    encryption: Literal["at_rest", "none"] | None


class EdgeAttrs(TypedDict, total=False):
    schema_from_hash: str | None
    schema_to_hash: str | None
    privacy_tags: list[Name] | None
    policy: EdgePolicy | None


EdgeEntry = TypedDict(
    "EdgeEntry", {"from": Name, "to": Name, "type": str, "attrs": NotRequired[EdgeAttrs | None]}
)


class ConnectorPackage(TypedDict):
    name: str
    version: NotRequired[Version | None]
    author: NotRequired[str | None]
    language: NotRequired[str | None]
    implementation: NotRequired[str | None]


class ConnectorAttrs(TypedDict):
    mode: str
    schema_hash: str
    connector: NotRequired[ConnectorPackage | None]
    identifier: NotRequired[str | None]
    schema_path: NotRequired[str | None]


class ApiAuth(TypedDict):
    method: Literal["jwt", "api_key", "none"]
    audience: NotRequired[str | None]


class IngestApiAttrs(TypedDict):
    route: str
    version: Version
    auth: ApiAuth


class StreamAttrs(TypedDict):
    partitions: Count
    retention_seconds: int


class DeadLetterAttrs(TypedDict):
    backing: Literal["stream", "table"]


class CodeRefFields(TypedDict):
    repo: str
    path: str
    commit: str
    line: NotRequired[Count | None]


class TransformAttrs(TypedDict):
    code_ref: CodeRefFields
    dlq: NotRequired[str | None]


class SyncFlush(TypedDict, total=False):
    rows: Count | None
    interval_ms: Count | None


class SyncAttrs(TypedDict):
    semantics: Literal["at_least_once"]
    flush: SyncFlush
    offset_tracking: Literal[True]


class TableAttrs(TypedDict):
    physical_name: str
    engine: str
    order_by: str | list[str]
    deduplicate: NotRequired[bool | None]


class MaterializedViewAttrs(TypedDict):
    target_table: str
    select_from: list[str]


class ExternalTableAttrs(TypedDict):
    provider: Literal["clickpipes", "debezium", "aws_dms"]
    lifecycle: Literal["externally_managed"]


class QuerySpec(TypedDict):
    params_schema_ref: str
    tables_referenced: list[str]


class ConsumptionApiAttrs(TypedDict):
    route: str
    query_spec: QuerySpec
    auth: ApiAuth


class OpenApiSpecAttrs(TypedDict):
    path: str


class ClientSdk(TypedDict):
    language: str
    version: Version


class ClientAttrs(TypedDict):
    kind: Literal["dashboard", "service", "agent"]
    sdk: NotRequired[ClientSdk | None]


class WorkflowAttrs(TypedDict):
    kind: Literal["workflow", "task"]
    schedule: NotRequired[str | None]


ATTRS: dict[str, type] = {
    "connector": ConnectorAttrs,
    "ingest_api": IngestApiAttrs,
    "stream": StreamAttrs,
    "dlq": DeadLetterAttrs,
    "transform": TransformAttrs,
    "sync": SyncAttrs,
    "table": TableAttrs,
    "materialized_view": MaterializedViewAttrs,
    "external_table": ExternalTableAttrs,
    "consumption_api": ConsumptionApiAttrs,
    "openapi_spec": OpenApiSpecAttrs,
    "client": ClientAttrs,
    "workflow": WorkflowAttrs,
}


@cache
def adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
