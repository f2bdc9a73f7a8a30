"""Reads the range of offsets or cursors that a sidecar claims."""

import hashlib
import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

from filedge_dagster.audit.ranges import RangeKey
from filedge_dagster.audit.records import Outcome, Sighting
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.core.redact import redact

_INTEGER = re.compile(r"-?\d{1,20}", re.ASCII)
NULL = "null"
"""The cursor before a source's first page, and after its last."""
UNSTATED = ""
"""A cursor that the sidecar leaves out. Nothing follows from it."""


class Offsets(NamedTuple):
    """`last` is surely covered. `maybe_last` is one more where `end_offset` could be inclusive too."""

    first: int
    last: int
    maybe_last: int
    end: int
    sighting: Sighting


class Cursors(NamedTuple):
    """Opaque values, as JSON text."""

    start: str
    end: str
    sighting: Sighting


class RangeStream(NamedTuple):
    """What one chain covers: a partition of a topic, or an endpoint."""

    source: str
    part: str

    def __str__(self) -> str:
        return f"{self.source} {self.part}".strip()

    def key(self, span: object) -> str:
        """Names the chain that a range of this stream belongs to. Each kind of range has its own."""
        return _stream_key(self, type(span).__name__)


@lru_cache(maxsize=256)
def _stream_key(stream: RangeStream, kind: str) -> str:
    return short_digest(ascii((*stream, kind)))


def sighting_of(marker: Marker) -> Sighting:
    """What a marker remembers of the file that its delivery was loaded from."""
    sighting = Sighting(marker.path, marker.content_hash, marker.size, marker.committed_at, present=False)
    sighting.delivery_id, sighting.outcome = marker.delivery_id, Outcome.RECOVERED
    sighting.provenance = Provenance(**marker.range_claim or {})
    return sighting


def range_key(sighting: Sighting) -> RangeKey | None:
    """Where the audit's index has a file's range. None if it claims none of a kind that chains."""
    stream, span = parse_range(sighting)
    if isinstance(span, Offsets):
        return RangeKey(stream.key(span), f"{span.first:021}", f"{max(span.end, span.first) + 1:021}")
    if isinstance(span, Cursors):
        return RangeKey(stream.key(span), short_digest(span.start), short_digest(span.end))
    return RangeKey(stream.key(span), "", "") if span else None


@lru_cache(maxsize=256)
def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def describe_range(span: dict[str, Any] | None) -> str:
    """A range in a few words."""
    shown = {key: value for key, value in (span or {}).items() if not key.startswith("_")}
    if "start_offset" in shown and "end_offset" in shown:
        part = "/".join(str(shown[key]) for key in ("topic", "partition") if shown.get(key) is not None)
        return f"{part} {shown['start_offset']}–{shown['end_offset']}".strip()
    if keys := _cursor_keys(shown):
        return redact(" → ".join("…" if shown.get(key) in (None, "") else str(shown[key]) for key in keys))
    return ", ".join(f"{key}={value}" for key, value in shown.items())


def in_time_order(span: Cursors) -> tuple[Any, ...]:
    """Cursors cannot be compared, so chains are put in the order in which they were produced."""
    produced = span.sighting.provenance.event_time or span.sighting.seen_at
    return span.start != NULL, produced, natural_order(span.sighting.path)


def parse_range(sighting: Sighting) -> tuple[RangeStream, Offsets | Cursors | str | None]:
    """A range; or why it cannot be used; or None, if the sidecar claims none of a kind that chains."""
    span, source = sighting.provenance.source_range or {}, sighting.provenance.source or ""
    if "start_offset" in span or "end_offset" in span:
        return RangeStream(source, _label(span, "topic", "partition")), _offsets(span, sighting)
    if keys := _cursor_keys(span):
        start, end = (_cursor(span[key]) if key in span else UNSTATED for key in keys)
        part = span.get("endpoint") or _label(span, "resource", "cik", "taxonomy", "concept", "unit")
        return RangeStream(source, str(part)), Cursors(start, end, sighting)
    return RangeStream(source, ""), None


def _label(span: dict[str, Any], *keys: str) -> str:
    return " ".join([f"{key} {span[key]}" for key in keys if span.get(key) is not None])


def _offsets(span: dict[str, Any], sighting: Sighting) -> Offsets | str | None:
    claims = sighting.provenance
    count = claims.output_rows if claims.record_count is None else claims.record_count
    first, end = _integer(span.get("start_offset")), _integer(span.get("end_offset"))
    if first is None or end is None or first < 0:
        # Consumers write null or -1 for a poll that found nothing.
        return None if count == 0 else "start_offset and end_offset must be whole numbers from 0"
    if end < first - 1 or (end < first and count):
        return "end_offset lies before start_offset"
    last = end if end < first or count == end - first + 1 else end - 1
    return Offsets(first, last, last if count == end - first else end, end, sighting)


def _integer(value: Any) -> int | None:
    if type(value) is int:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else None
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else None


def _cursor_keys(span: dict[str, Any]) -> tuple[str, str] | None:
    if "cursor_start" in span or "cursor_end" in span:
        return "cursor_start", "cursor_end"
    return ("from", "to") if "cursor_param" in span else None  # As Filedge's own fetcher writes them.


def _cursor(value: Any) -> str:
    if value in (None, ""):
        return NULL
    return json.dumps(
        value if isinstance(value, dict | list) else str(value), ensure_ascii=False, sort_keys=True
    )


def cursor_sides(span: Cursors) -> list[tuple[str, str]]:
    """The cursors that no other page may share. A poll that found nothing covers nothing."""
    if span.start == span.end:
        return []
    start = [("cursor_start", span.start)] if span.start != UNSTATED else []
    # Without a start, the same end may be a high-water mark that has not moved.
    return start + ([("cursor_end", span.end)] if start and span.end not in (NULL, UNSTATED) else [])
