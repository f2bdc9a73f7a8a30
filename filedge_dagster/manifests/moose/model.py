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


class Top(TypedDict):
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


class Policy(TypedDict, total=False):
    retention_days: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None
    encryption: Literal["at_rest", "none"] | None


class EdgeAttrs(TypedDict, total=False):
    schema_from_hash: str | None
    schema_to_hash: str | None
    privacy_tags: list[Name] | None
    policy: Policy | None


EdgeEntry = TypedDict(
    "EdgeEntry", {"from": Name, "to": Name, "type": str, "attrs": NotRequired[EdgeAttrs | None]}
)


class ConnectorPackage(TypedDict):
    name: str
    version: NotRequired[Version | None]
    author: NotRequired[str | None]
    language: NotRequired[str | None]
    implementation: NotRequired[str | None]


class Connector(TypedDict):
    mode: str
    schema_hash: str
    connector: NotRequired[ConnectorPackage | None]
    identifier: NotRequired[str | None]
    schema_path: NotRequired[str | None]


class Auth(TypedDict):
    method: Literal["jwt", "api_key", "none"]
    audience: NotRequired[str | None]


class IngestApi(TypedDict):
    route: str
    version: Version
    auth: Auth


class Stream(TypedDict):
    partitions: Count
    retention_seconds: int


class DeadLetters(TypedDict):
    backing: Literal["stream", "table"]


class Code(TypedDict):
    repo: str
    path: str
    commit: str
    line: NotRequired[Count | None]


class Transform(TypedDict):
    code_ref: Code
    dlq: NotRequired[str | None]


class Flush(TypedDict, total=False):
    rows: Count | None
    interval_ms: Count | None


class Sync(TypedDict):
    semantics: Literal["at_least_once"]
    flush: Flush
    offset_tracking: Literal[True]


class Table(TypedDict):
    physical_name: str
    engine: str
    order_by: str | list[str]
    deduplicate: NotRequired[bool | None]


class MaterializedView(TypedDict):
    target_table: str
    select_from: list[str]


class ExternalTable(TypedDict):
    provider: Literal["clickpipes", "debezium", "aws_dms"]
    lifecycle: Literal["externally_managed"]


class QuerySpec(TypedDict):
    params_schema_ref: str
    tables_referenced: list[str]


class ConsumptionApi(TypedDict):
    route: str
    query_spec: QuerySpec
    auth: Auth


class OpenApiSpec(TypedDict):
    path: str


class Sdk(TypedDict):
    language: str
    version: Version


class Client(TypedDict):
    kind: Literal["dashboard", "service", "agent"]
    sdk: NotRequired[Sdk | None]


class Workflow(TypedDict):
    kind: Literal["workflow", "task"]
    schedule: NotRequired[str | None]


ATTRS: dict[str, type] = {
    "connector": Connector,
    "ingest_api": IngestApi,
    "stream": Stream,
    "dlq": DeadLetters,
    "transform": Transform,
    "sync": Sync,
    "table": Table,
    "materialized_view": MaterializedView,
    "external_table": ExternalTable,
    "consumption_api": ConsumptionApi,
    "openapi_spec": OpenApiSpec,
    "client": Client,
    "workflow": Workflow,
}


@cache
def adapter(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
