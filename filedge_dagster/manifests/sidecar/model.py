"""The part of an OpenLineage run event that we read.

Real sidecars are looser than OpenLineage's schema, so its own classes would refuse them.
"""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Count = Annotated[int, BeforeValidator(_no_boolean), Field(ge=0, lt=2**63)]


class SidecarModel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


class ManifestFacet(SidecarModel):
    manifest_version: Any = None
    started_at: str | None = None
    record_count: Count | None = None
    content_sha256: str | None = None


class RunFacets(SidecarModel):
    manifest: ManifestFacet | None = Field(default=None, alias="_filedgeManifest")


class EventRun(SidecarModel):
    run_id: str | None = Field(default=None, alias="runId")
    facets: RunFacets | None = None


class EventJob(SidecarModel):
    namespace: str = Field(pattern=r"\S")
    name: str = Field(pattern=r"\S")


class EventInput(SidecarModel):
    facets: dict[str, Any] | None = None


class OutputStatistics(SidecarModel):
    rows: Count | None = Field(default=None, alias="rowCount")
    size: Count | None = None
    files: Count | None = Field(default=None, alias="fileCount")


class OutputFacets(SidecarModel):
    statistics: OutputStatistics | None = Field(default=None, alias="outputStatistics")


class EventOutput(SidecarModel):
    name: str | None = None
    output_facets: OutputFacets | None = Field(default=None, alias="outputFacets")
    facets: OutputFacets | None = None
    """Where some producers put the statistics."""


class SidecarEvent(SidecarModel):
    event_type: str | None = Field(default=None, alias="eventType")
    event_time: str | None = Field(default=None, alias="eventTime")
    producer: str | None = None
    run: EventRun | None = None
    job: EventJob
    inputs: list[EventInput] | None = None
    outputs: list[EventOutput] | None = None
