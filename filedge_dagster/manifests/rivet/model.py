"""The fields of a Rivet run manifest, and the checks that need nothing else."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from posixpath import normpath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from filedge_dagster.core.documents import MALFORMED_JSON, parse_json
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask_text
from filedge_dagster.manifests.documents import field_path

_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)", re.ASCII)
_CHUNK = re.compile(r"_chunk(\d+)_[0-9a-f]{16}(?:_p(\d+))?\.\w+$", re.ASCII)

Moment = tuple[datetime, int]
"""A time in UTC, and the nanoseconds that `datetime` cannot hold."""


def _moment(text: str) -> Moment:
    if not (match := _RFC_3339.fullmatch(text.upper())):
        raise ValueError("not an RFC 3339 time")
    microseconds, nanoseconds = divmod(int((match[2] or "").ljust(9, "0")), 1000)
    try:
        time = datetime.fromisoformat(match[1] + match[3]).astimezone(UTC)
    except OverflowError as error:
        raise ValueError("the time is out of range") from error
    return time.replace(microsecond=microseconds), nanoseconds


def _check_time(text: str, info: ValidationInfo) -> str:
    unfinished = not text and info.data.get("status") != "success"
    # Rivet before 0.22 wrote a CDC run's id in place of its finish.
    is_run_id = text == info.data.get("run_id")
    if info.field_name != "finished_at" or not (unfinished or is_run_id):
        _moment(text)
    return text


Time = Annotated[str, AfterValidator(_check_time)]
Text = Annotated[str, AfterValidator(mask_text)]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class _RivetModel(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True, extra="ignore")


class Extraction(_RivetModel):
    strategy: str
    cursor_column: str | None = None
    cursor_type: str | None = None
    cursor_low: str | None = None
    cursor_high: str | None = None
    source_row_count: Count | None = None


class ExportSource(_RivetModel):
    engine: Text
    schema_name: Text | None = Field(default=None, alias="schema")
    table: Text | None = None
    extraction: Extraction | None = None


class ExportDestination(_RivetModel):
    kind: str
    uri: Text


class RivetPart(_RivetModel):
    part_id: Count
    path: str
    rows: Count
    size_bytes: Count
    content_fingerprint: str
    content_md5: str | None = None
    status: Literal["committed", "quarantined", "superseded"]
    """`rivet repair` marks the part that it replaces as `superseded`, and leaves it on disk."""


class ColumnChecksum(_RivetModel):
    name: str
    checksum: str


class RowHash(_RivetModel):
    column: str
    covered: bool | list[str]
    render: str


class SplitWindow(_RivetModel):
    """The keys above `lo`, up to and including `hi`. A missing bound is open."""

    key_column: str
    lo: str | None = None
    hi: str | None = None


class RivetManifest(_RivetModel):
    """What one run says that it wrote. Unknown keys are ignored."""

    manifest_version: int
    run_id: str = Field(min_length=1)
    export_name: Text
    export_family: Text | None = None
    mode: str = "batch"
    status: str
    started_at: Time
    finished_at: Time
    source: ExportSource
    destination: ExportDestination
    format: str
    compression: str
    schema_fingerprint: str
    row_count: Count
    part_count: Count
    parts: list[RivetPart]
    column_checksums: list[ColumnChecksum] | None = None
    checksum_render: str | None = None
    checksum_key_column: str | None = None
    row_hash: RowHash | None = None
    split_window: SplitWindow | None = None

    @cached_property
    def started(self) -> Moment:
        return _moment(self.started_at)

    @cached_property
    def finished(self) -> Moment:
        """When the manifest was last written, or the run's start if that is not recorded."""
        return _moment(self.finished_at) if _RFC_3339.fullmatch(self.finished_at.upper()) else self.started

    @property
    def ordered(self) -> Moment:
        """The time up to which the run has seen its source.

        A batch run reads from its start, which a repair does not move. A CDC run follows the log until it
        finishes, and is never repaired.
        """
        return self.finished if self.strategy == "cdc" else self.started

    @property
    def repaired(self) -> bool:
        return any(part.status == "superseded" for part in self.parts)

    @property
    def committed_parts(self) -> list[RivetPart]:
        return [part for part in self.parts if part.status == "committed"]

    @property
    def strategy(self) -> str | None:
        """The configured mode. Early batch manifests do not record it."""
        if self.mode == "cdc":
            return "cdc"
        return self.source.extraction.strategy if self.source.extraction else None

    @property
    def cursor_low(self) -> str | None:
        return self.source.extraction.cursor_low if self.source.extraction else None

    @property
    def cursor_high(self) -> str | None:
        return self.source.extraction.cursor_high if self.source.extraction else None

    def contradictions(self) -> Iterator[tuple[str, str]]:
        """The ways in which the manifest disagrees with itself."""
        parts = self.committed_parts
        if self.part_count != len(parts):
            yield f"part_count is {self.part_count:,}, but {len(parts):,} parts are committed", "part_count"
        if self.row_count != (rows := sum(part.rows for part in parts)):
            yield (
                f"row_count is {self.row_count:,}, but the committed parts declare {rows:,} rows",
                "row_count",
            )
        unique: list[tuple[str, str, list[Any]]] = [
            ("part_id", "part_id", [part.part_id for part in self.parts]),
            ("path", "the part", [normpath(part.path) for part in parts]),
            ("column_checksums", "the checksum of column", [c.name for c in self.column_checksums or ()]),
        ]
        for field, what, values in unique:
            for value, times in Counter(values).most_common(1):
                if times > 1:
                    yield f"{what} {value!r} is listed {times} times", field
        # A repair that cannot tell which part it replaces, or one by an early Rivet, leaves both committed.
        chunks = Counter((found[1], found[2] or "0") for part in parts if (found := _CHUNK.search(part.path)))
        for (chunk, _), times in chunks.most_common(1):
            if times > 1:
                yield (
                    f"chunk {chunk} is committed {times} times, so its rows would double. Export again",
                    chunk,
                )


def parse_manifest(text: str, path: str, limits: Limits) -> RivetManifest:
    """Parses a manifest. Raises `BadInput`, which names `path` and the field."""
    document = parse_json(text, path, limits)
    if not isinstance(document, dict):
        raise BadInput(MALFORMED_JSON, f"{path}: the document is not a JSON object")
    version = document.get("manifest_version")
    if version is not None and (type(version) is not int or version != 1):
        cause = f"manifest_version is {version!r:.40}, and only 1 is supported"
        raise BadInput("manifest_unsupported_version", f"{path}: {cause}")
    try:
        return RivetManifest.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        place = field_path(first["loc"])
        if first["type"] == "missing" or first["input"] is None:
            raise BadInput("manifest_missing_required_field", f"{path}: {place} is missing") from None
        cause = first["msg"].removeprefix("Value error, ")
        raise BadInput("manifest_inconsistent", f"{path}: {place}: {cause}") from None
