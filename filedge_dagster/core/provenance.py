"""What a manifest says about where a delivery came from."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

SIDECAR_SUFFIX = ".manifest.json"
_ZONE_NAME = re.compile(r"(.+)\[([\w/+-]+)\]")


@dataclass(slots=True)
class Provenance:
    """The fields taken from a manifest. Times are text, as the producer wrote them.

    Without `manifest_version` the manifest was not valid, and the rest serves only to find its owner.
    """

    manifest_version: str | None = None
    source_type: str | None = None
    source_name: str | None = None
    producer: str | None = None
    external_run_id: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    record_count: int | None = None
    source_range: dict[str, Any] | None = None
    output_rows: int | None = None
    """OpenLineage's `rowCount`: a second claim about the number of records."""
    payload: str | None = None

    @property
    def source(self) -> str | None:
        return f"{self.source_type}/{self.source_name}" if self.source_type and self.source_name else None

    @property
    def event_time(self) -> datetime | None:
        return parse_instant(self.finished_at) if self.finished_at else None

    def range_claim(self) -> dict[str, Any] | None:
        """The fields that place a delivery in its source's range, if it claims one."""
        names = ("source_type", "source_name", "producer", "finished_at", "record_count", "output_rows")
        return {name: getattr(self, name) for name in (*names, "source_range")} if self.source_range else None

    def as_json(self) -> dict[str, Any] | None:
        shown = (name for name in self.__slots__ if name not in ("output_rows", "payload"))
        return {name: getattr(self, name) for name in shown} if self.manifest_version else None


def parse_instant(text: str) -> datetime | None:
    """An ISO 8601 time, in UTC. Without an offset or a trailing `[Zone/Name]` it is taken as UTC."""
    named = _ZONE_NAME.fullmatch(text) if text.endswith("]") else None
    try:
        instant = datetime.fromisoformat((named[1] if named else text).strip().upper())
        if instant.tzinfo is None:
            instant = instant.replace(tzinfo=ZoneInfo(named[2]) if named else UTC)
        return instant.astimezone(UTC)
    except (ValueError, OverflowError, LookupError, OSError):
        return None
