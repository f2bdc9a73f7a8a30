"""Typed records that one run of an entry leaves for the next. Each is stored under its `kind` and a scope."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from filedge_dagster.audit.repository import ENTRY, EntryRepository, chunks
from filedge_dagster.audit.tables import state


@dataclass(frozen=True)
class StateRecord:
    """Fields hold JSON values and have defaults, so that a record can gain one without a migration."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Progress(StateRecord):
    kind = "progress"

    unfinished: bool = False
    """True from a change in the audit until a load has drawn all its consequences."""
    config: str | None = None
    """The fingerprint of the config under which the last load finished."""
    location: str | None = None
    """The landing folder, for commands that are given a pipeline.yaml without --dir."""
    last_arrival: float | None = None
    filedge_imported: bool = False


@dataclass(frozen=True)
class Watermark(StateRecord):
    """The last marker that the audit has copied. Each share has its own, since they count separately."""

    kind = "watermark"

    table: str = ""
    sequence: int = 0
    delivery_id: str = ""
    had_rows: bool = False
    """Whether the table had any row then. Kept only for changes by key, where markers cannot tell."""


@dataclass(frozen=True)
class GapEdges(StateRecord):
    """The digests of the cursors at which a stream's gaps start or end. Its scope is the stream."""

    kind = "gap_edges"

    cursors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class UnreadableFiles(StateRecord):
    """The signatures of the files that a share could not hash, by path."""

    kind = "unreadable_files"

    signatures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ShownFolder(StateRecord):
    """What Dagster last showed of a folder of manifests. The command line leaves it alone."""

    kind = "shown_folder"

    digest: str = ""
    waiting_until: float | None = None
    """The Unix time at which to look again even if the folder has not changed."""
    wanted_ids: list[str] | None = None
    """The sources and workflows that the manifests describe."""
    drawn_ids: list[str] = field(default_factory=list)
    """The sources and workflows that the graph had."""


@dataclass(frozen=True)
class ShownAudit(StateRecord):
    """Where the audit stood when Dagster last showed an entry.

    Two are equal if Dagster has nothing new to show. A compared field is empty if there is nothing for it to
    summarize.
    """

    kind = "shown_audit"

    markers: str = ""
    files: str = ""
    findings: str = ""
    refusals: str = ""
    differences: str = ""
    """Stands for the findings of `reconcile`."""
    history_id: int = field(default=0, compare=False)
    sighting_id: int = field(default=0, compare=False)
    recent: list[str] = field(default_factory=list, compare=False)
    """The ids of the deliveries that last changed the table, newest first."""


@dataclass(frozen=True)
class SourceArrival(StateRecord):
    """The Unix time of a source's last delivery. Its scope is the source's type and name."""

    kind = "source_arrival"

    at: float = 0


@dataclass(frozen=True)
class DagsterRunReport(StateRecord):
    """What the steps of one Dagster run have done so far. Its scope is the run's id."""

    kind = "dagster_run_report"

    updated: float = 0
    share: str | None = None
    registered: bool = False
    """Whether the IO manager has stored what the run found in the folder."""
    finished: bool = False
    """Whether the entry's last step got as far as reporting."""
    problems: list[str] = field(default_factory=list)
    """The messages of the first things that failed."""
    problem_count: int = 0


@dataclass(frozen=True)
class Handover(StateRecord):
    """Says that the user's asset has dealt with a file of a pipeline with a table. Scope: the delivery."""

    kind = "handover"


@dataclass(frozen=True)
class ExportSchema(StateRecord):
    """The columns of the newest Rivet run, and how they differ from those of the run before."""

    kind = "export_schema"

    finished: float | None = None
    columns: list[Any] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ArrivingTags(StateRecord):
    """The privacy tags that reach each node of a Moose entry over links."""

    kind = "arriving_tags"

    by_node: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class CorpusHistory(StateRecord):
    """A corpus database's newest documents, and what each ingestion changed. Its scope is the database."""

    kind = "corpus_history"

    snapshot: Any = None
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ManifestCopy(StateRecord):
    """The text of a manifest in an object store, which saves requesting it again. Its scope is the path."""

    kind = "manifest_copy"

    signature: str = ""
    text: str = ""


R = TypeVar("R", bound=StateRecord)
_VALUE = sa.select(state.c.value).where(
    state.c.pipeline == ENTRY, state.c.kind == sa.bindparam("kind"), state.c.scope == sa.bindparam("scope")
)


class StateStore(EntryRepository):
    def get(self, record_type: type[R], scope: str = "") -> R:
        """The stored record, or one with the defaults."""
        return record_type(**self._run(_VALUE, kind=record_type.kind, scope=scope).scalar() or {})

    def all(self, record_type: type[R]) -> dict[str, R]:
        rows = self.connection.execute(sa.select(state.c.scope, state.c.value).where(*self._of(record_type)))
        return {scope: record_type(**value) for scope, value in rows}

    def update(self, record_type: type[R], scope: str = "", **changes: Any) -> None:
        stored = self.get(record_type, scope)
        if (record := replace(stored, **changes)) != stored:
            self.put(record, scope)

    def put(self, record: StateRecord, scope: str = "") -> None:
        self.replace(type(record), {scope: record})

    def replace(self, record_type: type[R], records: Mapping[str, R], gone: Collection[str] = ()) -> None:
        """Stores records by scope, and deletes those whose scopes are in `gone`."""
        for scopes in chunks([*records, *gone]):
            self.connection.execute(state.delete().where(*self._of(record_type), state.c.scope.in_(scopes)))
        rows = [{"scope": scope, "value": vars(record)} for scope, record in records.items()]
        self._insert(state, rows, kind=record_type.kind)

    def _of(self, record_type: type[StateRecord]) -> tuple[sa.ColumnElement[bool], ...]:
        return state.c.pipeline == self.entry, state.c.kind == record_type.kind
