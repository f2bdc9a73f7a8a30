"""Lets a producer write a sidecar."""

import json
import os
import re
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from openlineage.client import event_v2 as events
from openlineage.client.facet_v2 import BaseFacet, output_statistics_output_dataset
from openlineage.client.serde import Serde

from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.sidecar.data_file import data_file

_URI = re.compile(r"[A-Za-z][A-Za-z\d+.-]*:(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[\dA-Fa-f]{2})+", re.ASCII)


def write_sidecar(
    path: str | os.PathLike[str],
    *,
    source_type: str,
    source_name: str,
    producer: str = "urn:filedge-dagster:write_sidecar",
    run_id: str | None = None,
    record_count: int | None = None,
    source_range: Mapping[str, Any] | None = None,
    started_at: datetime | None = None,
    finished_at: datetime | None = None,
    facets: Mapping[str, Mapping[str, Any]] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Path | str:
    """Writes the sidecar of the finished file at a path or an fsspec URL, and returns where it is.

    The sidecar appears whole. It is a valid OpenLineage run event, and claims the file's size and SHA-256.
    `producer` is a URI and `run_id` a UUID, as OpenLineage requires. Times without a zone are taken as UTC.
    `facets` are OpenLineage dataset facets of the file, by name.
    """
    if not source_type.strip() or not source_name.strip():
        raise ValueError("source_type and source_name must not be empty")
    if not _URI.fullmatch(producer):
        raise ValueError("producer must be a URI, such as https://example.org/fetcher or urn:acme:fetcher")
    if record_count is not None and record_count < 0:
        raise ValueError("record_count must not be negative")
    try:
        run_id = str(uuid.UUID(run_id) if run_id else uuid.uuid4())
    except ValueError:
        raise ValueError(f"run_id must be a UUID, not {run_id!r}; uuid.uuid5 makes one from a name") from None
    if wrong := [name for name, fields in (facets or {}).items() if not isinstance(fields, Mapping)]:
        raise ValueError(f"facets: {wrong[0]} must be a mapping of the facet's fields")
    file = data_file(path, storage_options or {})
    digest, size = file.measure()
    statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(
        rowCount=record_count, size=size, producer=producer
    )
    event = Serde.to_dict(
        events.RunEvent(
            eventType=events.RunState.COMPLETE,
            eventTime=_instant(finished_at or datetime.now(UTC)),
            producer=producer,
            run=events.Run(runId=run_id),
            job=events.Job(namespace=source_type, name=source_name),
            inputs=[events.InputDataset(namespace=source_type, name=source_name)],
            outputs=[events.OutputDataset("file", file.name, outputFacets={"outputStatistics": statistics})],
        )
    )
    # The client drops nulls, and a first page's null cursor is worth keeping, so our facets go in afterwards.
    facet = Serde.to_dict(BaseFacet(producer=producer))
    claims = {"started_at": started_at and _instant(started_at), "record_count": record_count}
    claims = {key: value for key, value in claims.items() if value is not None}
    manifest = {**facet, "manifest_version": "1", "content_sha256": digest, **claims}
    event["run"]["facets"] = {"_filedgeManifest": manifest}
    if source_range is not None:
        event["inputs"][0]["facets"] = {"_sourceRange": {**facet, **source_range}}
    if facets:
        event["outputs"][0]["facets"] = {name: {**facet, **fields} for name, fields in facets.items()}
    return file.write_beside(SIDECAR_SUFFIX, json.dumps(event, indent=2, allow_nan=False).encode() + b"\n")


def _instant(moment: datetime) -> str:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
