"""Takes from a sidecar what it claims about its file, whatever is wrong with its other fields."""

import re
from functools import cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from filedge_dagster.manifests.sidecar.model import Count


class Claims(NamedTuple):
    """Each is None if the sidecar does not state it, or states it in a form that cannot be read."""

    event_type: str | None
    record_count: int | None
    output_rows: int | None
    size: int | None
    sha256: str | None


def read_claims(document: Any, path: str) -> Claims:
    """Return the claims of a parsed sidecar about the data file at `path`."""
    facet = value_at(document, "run", "facets", "_filedgeManifest")
    statistics = _statistics(value_at(document, "outputs"), path)
    if (_count(statistics, "fileCount") or 1) > 1:  # The totals of a dataset say nothing about one part.
        statistics = None
    event_type = text_at(document, "eventType")
    return Claims(
        event_type and event_type.strip().upper(),
        _count(facet, "record_count"),
        _count(statistics, "rowCount"),
        _count(statistics, "size"),
        text_at(facet, "content_sha256"),
    )


def value_at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def text_at(document: Any, *keys: str) -> str | None:
    value = value_at(document, *keys)
    return str(value) if type(value) in (str, int, float) else None


def _statistics(outputs: Any, path: str) -> Any:
    """The statistics of the only output, or else of the one that names the file."""
    named = [(text_at(output, "name") or "", output) for output in outputs] if type(outputs) is list else []
    if len(named) > 1:
        named = [pair for pair in named if re.split(r"[/\\]", pair[0])[-1] == path.rpartition("/")[2]]
    if len(named) > 1:
        named = [pair for pair in named if f"/{pair[0]}".endswith(f"/{path}")]
    if len(named) != 1:
        return None
    found = (value_at(named[0][1], group, "outputStatistics") for group in ("outputFacets", "facets"))
    return next(filter(None, found), None)


def _count(document: Any, key: str) -> int | None:
    if (value := value_at(document, key)) is None:
        return None
    try:
        return _count_adapter().validate_python(value)
    except ValidationError:
        return None


@cache
def _count_adapter() -> TypeAdapter[int]:
    return TypeAdapter(Count)
