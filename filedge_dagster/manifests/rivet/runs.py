"""The runs of an export, and whether each may load."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from posixpath import normpath
from typing import Literal

from filedge_dagster.core.findings import Finding, errors_in
from filedge_dagster.core.folder import stays_inside
from filedge_dagster.core.masking import mask_json
from filedge_dagster.manifests.rivet import layout
from filedge_dagster.manifests.rivet.model import RivetManifest, RivetPart

Effect = Literal["replace", "add", "changes"]
Keyset = Literal["replace", "add"]

_UNIT_MARK = "//"


@dataclass(eq=False)
class RivetRun:
    """One run of an export. Its paths are relative to the folder, and those in its findings are full."""

    manifest: RivetManifest
    original: str = field(repr=False)
    """The manifest's text, which may hold credentials."""
    path: str
    """Its own manifest, or `manifest.json` if that is the only or the later copy."""
    latest: bool = False
    """Whether `manifest.json` describes it."""
    signature: str = ""
    """Changes whenever the manifest or one of the parts may have."""
    effect: Effect | None = None
    """What loading does to the table. None if the user must configure it, as for keyset runs."""
    findings: list[Finding] = field(default_factory=list)
    """What the manifests alone show to be wrong with this run. An error means that it must not load."""
    ready: bool = True
    """False while the run lacks its seal, the rest of its split or its baseline."""
    superseded: bool = False
    """Whether a later whole copy replaces this run."""
    from_start: bool = False
    """Whether it adds rows from the source's first, which would duplicate rows that are already loaded."""
    other_units: frozenset[str] = frozenset()
    """The scopes of the units that complete its split."""
    order_by_finish: Mapping[datetime, datetime] = field(default_factory=dict, repr=False)
    """The `ordered_at` of each run in its stream, by that run's `finished_at`."""

    @property
    def payload(self) -> str:
        """The manifest's text for the audit, with `***` for each credential."""
        return mask_json(self.original)

    @property
    def run_id(self) -> str:
        return self.manifest.run_id

    @property
    def prefix(self) -> str:
        return layout.split(self.path)[0]

    @property
    def finished_at(self) -> datetime:
        return self.manifest.finished[0]

    @property
    def ordered_at(self) -> datetime:
        """The time that orders this run among the others. `rivet repair` does not move it."""
        return self.manifest.ordered[0]

    @property
    def incremental(self) -> bool:
        """Whether its rows may be newer versions of earlier runs' rows. Keyset runs add only new keys."""
        return self.effect == "add" and self.manifest.strategy != "keyset"

    @property
    def size(self) -> int:
        return sum(part.size_bytes for part in self.manifest.committed_parts)

    @cached_property
    def content_hash(self) -> str:
        fingerprints = [part.content_fingerprint for part in self.manifest.committed_parts]
        return hashlib.sha256(json.dumps([self.run_id, *sorted(fingerprints)]).encode()).hexdigest()

    @cached_property
    def baseline(self) -> bool:
        """Whether this is the whole copy that a CDC stream starts from."""
        in_place = layout.split(self.prefix)[1] == layout.BASELINE_FOLDER
        return in_place and self.manifest.strategy != "cdc" and "__snapshot" in self.manifest.export_name

    @property
    def stream(self) -> str:
        """The prefix whose dataset it belongs to: its own, or for a baseline that of the changes."""
        return layout.split(self.prefix)[0] if self.baseline else self.prefix

    @property
    def scope(self) -> str:
        """The part of a table that its rows belong to: its stream, or its unit of a split."""
        unit = _UNIT_MARK + self.manifest.export_name if self.manifest.split_window else ""
        return self.stream + unit

    @property
    def source(self) -> tuple[str, str]:
        """The engine, and `schema.table` as far as it is known. A query goes by its export's name."""
        manifest, source = self.manifest, self.manifest.source
        if source.table:
            return source.engine, ".".join(filter(None, (source.schema_name, source.table)))
        name = manifest.export_family or manifest.export_name.partition("#")[0]
        _, is_partition, bucket = layout.split(self.prefix)[1].partition("=")
        return source.engine, name.removesuffix(f"__{bucket}") if is_partition else name

    @property
    def loadable(self) -> bool:
        """Whether the run may load, provided that its parts pass their checks."""
        return self.ready and not self.superseded and not errors_in(self.findings)

    def displaces(self, scope: str, time: datetime | None) -> bool:
        """Whether loading this run removes the rows of another, given that one's scope and marker time.

        A whole copy removes all that came before it in its stream, apart from the other units of its split.
        A baseline keeps the changes captured since it began to read.
        """
        if self.effect != "replace" or scope in self.other_units:
            return False
        earlier = time is None or self.order_of(time) <= self.ordered_at
        return earlier and scope.partition(_UNIT_MARK)[0] == self.stream

    def order_of(self, time: datetime) -> datetime:
        """The `ordered_at` that a marker's time stands for. Markers of release 0.1 hold a run's finish."""
        return self.order_by_finish.get(time, time)

    def part_path(self, part: RivetPart) -> str | None:
        """Where a part lies in the folder; None if its path leaves the prefix."""
        return layout.join(self.prefix, normpath(part.path)) if stays_inside(part.path) else None


@dataclass(frozen=True)
class RivetManifests:
    """What the manifests and seals of a folder say, with no part read."""

    runs: list[RivetRun]
    """The successful runs of all prefixes: baselines first, then by `ordered_at`."""
    findings: list[Finding]
    """The findings that are not about a single run."""
    waiting_until: float | None
    """If something is still being written, the Unix time at which to look again even if nothing changes."""

    @property
    def waiting(self) -> bool:
        return self.waiting_until is not None
