"""The marker: a record, committed with a delivery's rows, of what the table holds and why."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from itertools import compress
from operator import ne
from typing import Any, NamedTuple, Self

from filedge_dagster.core.fingerprint import Fingerprint


class Disposition(StrEnum):
    LIVE = "live"
    SUPERSEDED = "superseded"
    RETRACTED = "retracted"


class Cause(StrEnum):
    """Why a delivery was superseded."""

    GREW = "grew"
    """It is the start of the delivery that `grew_into` names."""
    REPLACED = "replaced"
    """Other bytes came under its name. It loads again if it is sent again."""
    OUTDATED = "outdated"
    """A later snapshot, correction or version of a Rivet run took its place.

    A live marker has this cause from the moment that it is due to come back until its rows are loaded.
    """
    UNFIT = "unfit"
    """It was due to come back in place of a retracted correction, and its file failed."""
    ORIGIN_LEFT = "origin_left"
    """It holds rows mended from the quarantine of a delivery that has left the table."""


class Marker(NamedTuple):
    """Holds every fact that a plan depends on, so losing the audit changes no plan. None is ever deleted."""

    delivery_id: str
    content_hash: str
    """The hash that the rows carry: that of the first landed file with this payload. It never changes."""
    path: str
    size: int | None
    """Of the landed file. Unknown for rows that were in the table before they had a marker."""
    committed_at: datetime
    rows: int = 0
    state: Disposition = Disposition.LIVE
    in_table: bool = True
    """False if the rows are not in the table. A live delivery must then be loaded again."""
    sequence: int = 0
    """Rises with each change to the table's markers."""
    scope: str = ""
    """The part of the table that it replaces: a Rivet copy's, or its values for `replace_by`."""
    event_time: datetime | None = None
    """The producer's time, which orders snapshots."""
    grew_into: str | None = None

    cause: Cause | None = None
    load_order: int = 0
    """The sequence at which it became live. A lost table is filled again in this order."""
    fingerprint: Fingerprint | None = None
    names: tuple[str, ...] = ()
    """The paths at which it is the last content to have been accepted."""
    arrived_at: datetime | None = None
    dated_path: str | None = None
    """The path whose date orders this snapshot, if that is not `path`."""
    accepted: bool = False
    skipped_rows: int = 0
    """The rows at its start that stay out, because they were retracted before the file grew."""
    quarantined_rows: int | None = None
    quarantine_path: str | None = None
    origin: str | None = None
    """The delivery from whose quarantine these rows were mended."""
    kept_for: str | None = None
    """A restored backup brought these superseded rows back. They stay until that delivery is loaded."""
    producer_run: str | None = None
    range_claim: dict[str, Any] | None = None
    """The sidecar's fields that place the delivery in its source's range."""
    row_values: dict[str, str] | None = None
    """The values from its path that its rows hold. They tell them from other rows with the same hash."""
    column_values: dict[str, str] | None = None
    """The values that its path and header give under the present config, whenever its rows were loaded."""
    position: str | None = None
    """Under `upsert`, its place among the files: digits that compare bytewise."""
    members: tuple[str, ...] = ()
    """For an archive or folder of several files, the ids of their markers. Those stand for the rows."""
    container: str | None = None
    """For such a member, the delivery that it was first loaded from."""
    read_with: str | None = None
    """The digest of the settings with which its values were read."""
    row_samples: str | None = None
    """Checksums of some of its rows. Kept only where lines cannot show that two files overlap."""
    needs_upgrade: bool = False
    """True for a marker of format 1, which lacks the fields from `cause` on. Recovery fills them in."""

    @property
    def is_live(self) -> bool:
        return self.state is Disposition.LIVE

    @property
    def is_retracted(self) -> bool:
        return self.state is Disposition.RETRACTED

    @property
    def is_lost(self) -> bool:
        return self.state is Disposition.LIVE and not self.in_table

    @property
    def is_only_a_member(self) -> bool:
        """Whether its content has come only inside archives, so that the audit has no delivery for it."""
        return self.container is not None and not self.names

    @property
    def payload_hash(self) -> str:
        return self.fingerprint.payload_hash if self.fingerprint else self.content_hash

    @property
    def payload_size(self) -> int | None:
        return self.fingerprint.size if self.fingerprint else self.size

    def as_json(self) -> dict[str, Any]:
        """Returns the fields that do not have their default, as JSON values."""
        values: dict[str, Any] = dict(
            compress(zip(self._fields, self, strict=True), map(ne, self, _DEFAULTS))
        )
        for name in _TIMES:
            if name in values:
                values[name] = values[name].isoformat()
        return values

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        typed = {name: parse(values[name]) for name, parse in _PARSERS if values.get(name) is not None}
        return cls(**{**values, **typed})


_DEFAULTS = [Marker._field_defaults.get(name, ...) for name in Marker._fields]
_TIMES = ("committed_at", "event_time", "arrived_at")
_PARSERS: tuple[tuple[str, Any], ...] = (
    *((name, datetime.fromisoformat) for name in _TIMES),
    ("state", Disposition),
    ("in_table", bool),
    ("cause", Cause),
    ("fingerprint", Fingerprint._make),
    ("names", tuple),
    ("members", tuple),
)


def escape_path(path: str) -> str:
    """Spells a path so that any database stores it, since a file's name need not be valid Unicode."""
    if path.isascii() and not path.startswith("\x01"):
        return path
    if not path.startswith("\x01") and path == path.encode(errors="replace").decode():
        return path
    return "\x01" + path.encode("unicode_escape").decode("ascii")


def unescape_path(text: str) -> str:
    return text[1:].encode("ascii").decode("unicode_escape") if text.startswith("\x01") else text
