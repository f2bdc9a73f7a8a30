"""The `details` of the eleven node types."""

from typing import Annotated

from filedge_dagster.manifests.precept.model import Count, Details, Name, Ordinal, Part, Text, one_of

Evaluation = Annotated[str, one_of("sql", "js")] | None


class DataSource(Part):
    data_source_id: Name
    kind: Name


class Trailer(Part):
    removed: Count
    declared: Count | None
    actual: Count | None


class ReadFile(Part):
    path: Text
    trailer: Trailer | None = None


class ReadDetails(Details):
    source: DataSource | None
    files: list[ReadFile]
    decrypted: bool | None
    on_cast_failure: Annotated[str, one_of("fail", "null", "reject")] | None


class WriteDetails(Details):
    target: Text | None
    format: Text | None
    publish: Annotated[str, one_of("rename", "object", "table")] | None
    rows: Count | None
    written_in_attempt: Ordinal | None
    skipped_on_resume: bool | None


class JsRule(Part):
    rule: Text
    reason: Text


class TransformDetails(Details):
    evaluated_as: Evaluation
    js_rules: list[JsRule]


class RouteDetails(Details):
    branches: dict[str, Count] | None
    evaluated_as: Evaluation


class CallDetails(Details):
    module: Text | None
    action: Text | None
    calls: Count | None
    failed_calls: Count | None
    ledger_answered: Count | None
    driver_rows: Count | None


class LoopDetails(Details):
    iterations: Count | None


class DiffDetails(Details):
    base: Text | None
    added: Count | None
    removed: Count | None
    changed: Count | None


class WatcherDetails(Details):
    matched_files: list[Text]


DETAILS: dict[str, type[Details]] = {
    "read": ReadDetails,
    "write": WriteDetails,
    "transform": TransformDetails,
    "route": RouteDetails,
    "callAction": CallDetails,
    "loop": LoopDetails,
    "diff": DiffDetails,
    "fileWatcher": WatcherDetails,
    "ingress": Details,
    "value": Details,
    "expression": Details,
}
