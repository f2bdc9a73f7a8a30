"""The `details` of the eleven node types."""

from typing import Annotated

from filedge_dagster.manifests.precept.model import (
    Count,
    Name,
    NodeDetails,
    Ordinal,
    PreceptModel,
    Text,
    one_of,
)

Evaluation = Annotated[str, one_of("sql", "js")] | None


class DataSource(PreceptModel):
    data_source_id: Name
    kind: Name


class FileTrailer(PreceptModel):
    removed: Count
    declared: Count | None
    actual: Count | None


class ReadFile(PreceptModel):
    path: Text
    trailer: FileTrailer | None = None


class ReadDetails(NodeDetails):
    source: DataSource | None
    files: list[ReadFile]
    decrypted: bool | None
    on_cast_failure: Annotated[str, one_of("fail", "null", "reject")] | None


class WriteDetails(NodeDetails):
    target: Text | None
    format: Text | None
    publish: Annotated[str, one_of("rename", "object", "table")] | None
    rows: Count | None
    written_in_attempt: Ordinal | None
    skipped_on_resume: bool | None


class JsRule(PreceptModel):
    rule: Text
    reason: Text


class TransformDetails(NodeDetails):
    evaluated_as: Evaluation
    js_rules: list[JsRule]


class RouteDetails(NodeDetails):
    branches: dict[str, Count] | None
    evaluated_as: Evaluation


class CallDetails(NodeDetails):
    module: Text | None
    action: Text | None
    calls: Count | None
    failed_calls: Count | None
    ledger_answered: Count | None
    driver_rows: Count | None


class LoopDetails(NodeDetails):
    iterations: Count | None


class DiffDetails(NodeDetails):
    base: Text | None
    added: Count | None
    removed: Count | None
    changed: Count | None


class WatcherDetails(NodeDetails):
    matched_files: list[Text]


DETAILS: dict[str, type[NodeDetails]] = {
    "read": ReadDetails,
    "write": WriteDetails,
    "transform": TransformDetails,
    "route": RouteDetails,
    "callAction": CallDetails,
    "loop": LoopDetails,
    "diff": DiffDetails,
    "fileWatcher": WatcherDetails,
    "ingress": NodeDetails,
    "value": NodeDetails,
    "expression": NodeDetails,
}
