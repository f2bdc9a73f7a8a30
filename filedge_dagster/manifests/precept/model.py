"""The fields of a run manifest, version 1.0. `details.py` has those of each node type."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic.alias_generators import to_camel

from filedge_dagster.core.masking import mask, mask_text
from filedge_dagster.core.provenance import parse_instant


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _instant(value: Any) -> datetime:
    if isinstance(value, str) and (time := parse_instant(value)):
        return time
    raise ValueError("should be an ISO 8601 time")


def one_of(*choices: str) -> AfterValidator:
    """Returns a validator that allows only `choices` in version 1.0, and any value in later versions.

    The validation's context is the minor version.
    """

    def check(value: str, info: ValidationInfo) -> str:
        if value not in choices and not info.context:
            raise ValueError(f"should be one of {', '.join(choices)}")
        return value

    return AfterValidator(check)


Count = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_whole)]
Ordinal = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_whole)]
Milliseconds = Annotated[float, Field(ge=0, lt=2**63)]
Time = Annotated[datetime, BeforeValidator(_instant)]
Name = Annotated[str, Field(min_length=1), AfterValidator(mask_text)]
Text = Annotated[str, AfterValidator(mask_text)]
Masked = Annotated[dict[str, Any], AfterValidator(mask)]
Status = Literal["completed", "failed", "cancelled", "not_run"]


class PreceptModel(BaseModel):
    """An object of the document. Unknown keys are passed over, and credentials are masked."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True, alias_generator=to_camel)


class ManifestNode(PreceptModel):
    node_id: Name
    title: Text | None


class RunHeader(PreceptModel):
    id: Name
    attempt: Ordinal
    workflow_id: Name | None
    started_by: Text | None
    trigger: Annotated[str, one_of("rerun", "watcher", "api", "ui")]
    engine: Text
    admitted_at: Time
    started_at: Time
    ended_at: Time
    state: Literal["completed", "failed", "cancelled"]
    error: Text | None


class AttemptEntry(PreceptModel):
    attempt: Ordinal
    state: Literal["completed", "failed", "cancelled", "stopped"]
    started_at: Time
    ended_at: Time | None


class EngineRestart(PreceptModel):
    generation: Count
    at: Time
    reason: Text | None


class ManifestScope(PreceptModel):
    node_ids: list[str]


class RunTotals(PreceptModel):
    nodes: Count
    nodes_not_run: Count
    rows_written: Count | None
    rejects: Count


class NodeColumn(PreceptModel):
    name: Text
    type: Text


class NodeTiming(PreceptModel):
    ms: Milliseconds | None
    scope: Literal["stage", "node"] | None


class TimedBlock(PreceptModel):
    name: Text
    started_at: Time | Milliseconds
    ms: Milliseconds | None
    attrs: Masked | None = None


class RejectFile(PreceptModel):
    path: Text
    format: Text
    rows: Count


class NodeRejects(PreceptModel):
    total: Count | None
    by_rule: dict[str, Count]
    file: RejectFile | None
    file_status: Literal["written", "none", "disabled", "unavailable", "withheld", "failed"]


class NodeDetails(PreceptModel):
    """A node type's own fields. Ingress, value and expression nodes have none."""


class PreceptNode(PreceptModel):
    id: Name
    title: Text | None
    type: Text
    status: Status
    stage: Count
    rows: Count | None
    approximate: bool | None
    model: Text | None
    columns: list[NodeColumn] | None = Field(alias="schema")
    timing: NodeTiming | None
    blocks: list[TimedBlock]
    rejects: NodeRejects
    error: Text | None
    details: NodeDetails


class RunStage(PreceptModel):
    index: Count
    status: Text
    node_ids: list[str]
    ms: Milliseconds | None
    peak_bytes: Count | None
    spill_bytes: Count | None
    blocks_dropped: Count | None
    error: Text | None


class RunDatabase(PreceptModel):
    expires_at: Time


class Leftovers(PreceptModel):
    run_database: RunDatabase | None
    temp_paths: Annotated[list[Any], AfterValidator(mask)]
    staging_tables: Annotated[list[Any], AfterValidator(mask)]


class PreceptManifest(PreceptModel):
    schema_url: str | None = Field(default=None, alias="$schema")
    schema_version: str | float
    manifest: ManifestNode
    run: RunHeader
    attempts: list[AttemptEntry]
    restarts: list[EngineRestart]
    parameters: Masked | None
    scope: ManifestScope
    totals: RunTotals
    nodes: list[PreceptNode]
    stages: list[RunStage]
    leftovers: Leftovers
