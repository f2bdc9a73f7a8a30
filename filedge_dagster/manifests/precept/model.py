"""The fields of a run manifest, version 1.0. `details.py` has those of each node type."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo
from pydantic.alias_generators import to_camel

from filedge_dagster.core.masking import mask, mask_text


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _instant(value: Any) -> datetime:
    try:
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("should be an ISO 8601 time") from None


def one_of(*choices: str) -> AfterValidator:
    """For a word that decides nothing here, so a version after 1.0 may add to its choices.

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


class Part(BaseModel):
    """An object of the document. Unknown keys are passed over, and credentials are masked."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True, alias_generator=to_camel)


class ManifestNode(Part):
    node_id: Name
    title: Text | None


class RunHeader(Part):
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


class AttemptEntry(Part):
    attempt: Ordinal
    state: Literal["completed", "failed", "cancelled", "stopped"]
    started_at: Time
    ended_at: Time | None


class Restart(Part):
    generation: Count
    at: Time
    reason: Text | None


class Scope(Part):
    node_ids: list[str]


class Totals(Part):
    nodes: Count
    nodes_not_run: Count
    rows_written: Count | None
    rejects: Count


class Column(Part):
    name: Text
    type: Text


class Timing(Part):
    ms: Milliseconds | None
    scope: Literal["stage", "node"] | None


class Block(Part):
    name: Text
    started_at: Time | Milliseconds
    ms: Milliseconds | None
    attrs: Masked | None = None


class RejectFile(Part):
    path: Text
    format: Text
    rows: Count


class Rejects(Part):
    total: Count | None
    by_rule: dict[str, Count]
    file: RejectFile | None
    file_status: Literal["written", "none", "disabled", "unavailable", "withheld", "failed"]


class Details(Part):
    """A node type's own fields. Ingress, value and expression nodes have none."""


class Node(Part):
    id: Name
    title: Text | None
    type: Text
    status: Status
    stage: Count
    rows: Count | None
    approximate: bool | None
    model: Text | None
    columns: list[Column] | None = Field(alias="schema")
    timing: Timing | None
    blocks: list[Block]
    rejects: Rejects
    error: Text | None
    details: Details


class Stage(Part):
    index: Count
    status: Text
    node_ids: list[str]
    ms: Milliseconds | None
    peak_bytes: Count | None
    spill_bytes: Count | None
    blocks_dropped: Count | None
    error: Text | None


class RunDatabase(Part):
    expires_at: Time


class Leftovers(Part):
    run_database: RunDatabase | None
    temp_paths: Annotated[list[Any], AfterValidator(mask)]
    staging_tables: Annotated[list[Any], AfterValidator(mask)]


class Manifest(Part):
    schema_url: str | None = Field(default=None, alias="$schema")
    schema_version: str | float
    manifest: ManifestNode
    run: RunHeader
    attempts: list[AttemptEntry]
    restarts: list[Restart]
    parameters: Masked | None
    scope: Scope
    totals: Totals
    nodes: list[Node]
    stages: list[Stage]
    leftovers: Leftovers
