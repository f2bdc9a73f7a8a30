"""Plans and applies commits in rounds, until only refusals are left."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby

import pyarrow as pa

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.batch_columns import UNCHANGED_PREFIX
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.destinations.contract import (
    DELETE_COLUMN,
    HASH_COLUMN,
    ORDER_COLUMN,
    Drift,
    Load,
    MarkerConflict,
    RowKey,
)
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.batches import DeliveryReadError, stamped
from filedge_dagster.pipeline.load.failures import read_failure
from filedge_dagster.pipeline.load.groups import groups
from filedge_dagster.pipeline.load.source import LoadedRows, RowSource, Slice
from filedge_dagster.pipeline.plan.actions import Commit, Refusal
from filedge_dagster.pipeline.plan.facts import Facts, ReadFailure
from filedge_dagster.pipeline.recover.claims import linked
from filedge_dagster.pipeline.recover.table import recover_conflict
from filedge_dagster.pipeline.table import CONFLICT_TRIES, TargetTable
from filedge_dagster.readers.contract import ReadAgain, ReadReport

_UNSTORED = (HASH_COLUMN, DELETE_COLUMN, ORDER_COLUMN)


@dataclass(slots=True)
class _Work:
    commit: Commit
    rows: LoadedRows | None = None


class Loader:
    def __init__(
        self, context: RunContext, target: TargetTable, source: RowSource, *, retyped: bool = False
    ) -> None:
        self._context = context
        self._target = target
        self._source = source
        self._drift = Drift.DATA if source.schema is None else Drift.RELOAD if retyped else Drift.DECLARED
        self._facts = Facts(())
        self._failures: dict[int, ReadFailure] = {}
        self._is_stale = False
        """Whether a commit, ours or another share's, has outdated the facts."""
        self._conflicts = self._done = self._total = 0

    def load(self, arrivals: Sequence[Sighting]) -> list[Refusal]:
        """Loads all that can be, including what each round reopens, and returns the refusals."""
        while True:
            try:
                self.check_table()
                break
            except MarkerConflict:
                self._resolve_conflict([])
        self._total = len(arrivals)
        while arrivals:
            if (refusals := self.apply(self._source.gather(arrivals))) is not None:
                return refusals
            with self._context.writing() as session:
                arrivals = linked(self._context, session, session.sightings.open())
        return []

    def apply(self, facts: Facts) -> list[Refusal] | None:
        """Applies one plan, planning again when a file fails. Returns the refusals if nothing got in."""
        self._facts, facts.failures, self._is_stale = facts, self._failures, False
        try:
            while not self._is_stale:
                plan = self._source.plan(facts)
                if not plan.commits:
                    return plan.refusals
                self._take(list(groups(plan.commits, facts.group_limits, ordered=self._target.by_key)))
        except BaseException as error:
            with suppress(Unavailable), self._context.writing() as session:
                self._context.writer(session).release()
            if not isinstance(error, MarkerConflict):  # That outdates the whole rest of the plan.
                raise
        return None

    def check_table(self) -> None:
        """Fits the table to the declared columns. If that cannot be done, it is no file's fault."""
        if self._source.schema is not None and self._drift is not Drift.RELOAD:
            try:
                self._target.table.evolve(self._source.schema)
            except BadInput as error:
                raise Unavailable(error.code, error.detail) from error

    def _take(self, groups: list[list[Commit]]) -> None:
        """Commits each group while the next is read, unless either has been through a death."""
        with ThreadPoolExecutor(1, "filedge-reader") as reader:
            ahead: Future[Sequence[LoadedRows | Exception]] | None = None
            for group, following in zip(groups, [*groups[1:], []], strict=True):
                loads, next_loads = _loads(group), _loads(following)
                if any(
                    commit.load and commit.load.delivery_id in self._facts.group_limits
                    for commit in loads + next_loads
                ):
                    next_loads = []
                self._claim(next_loads if ahead else loads + next_loads, len(loads) + len(next_loads))
                read = iter(ahead.result() if ahead else self._source.read(loads, self._facts))
                ahead = reader.submit(self._source.read, next_loads, self._facts) if next_loads else None
                work = [
                    item
                    for commit in group
                    if (item := self._checked(commit, next(read) if commit.load else None))
                ]
                del read
                if self._commit(work) < len(group):
                    with self._context.writing() as session:
                        self._context.writer(session).release({c.load.delivery_id for c in loads if c.load})
                del work
                self._done += len(group)
                self._context.progress("Loading", min(self._done, self._total), self._total)

    def _claim(self, commits: list[Commit], in_flight_count: int) -> None:
        if commits:
            with self._context.writing() as session:
                ids = [commit.load.delivery_id for commit in commits if commit.load]
                self._context.writer(session).claim(ids, in_flight_count, self._context.worker)

    def _checked(self, commit: Commit, rows: LoadedRows | Exception | None) -> _Work | None:
        """A commit that is ready for its transaction. Rows in memory are confirmed now, and streams later."""
        if isinstance(rows, Unavailable | ConfigError):
            raise rows
        checked: object = rows if isinstance(rows, Exception) else commit
        if isinstance(rows, LoadedRows) and isinstance(rows.rows, Slice):
            checked = self._source.confirm(commit, rows.report(), self._facts)
        if isinstance(checked, Commit) and not isinstance(rows, Exception):
            return _Work(checked, rows)
        self._fail(commit, checked)
        return None

    def _commit(self, work: list[_Work]) -> int:
        """Applies the commits, leaving out any that spoils the transaction. Returns how many got in."""
        while work:
            try:
                write_rows = partial(self._write_rows, work) if any(item.rows for item in work) else None
                commits = [item.commit for item in work]
                committed = self._target.commit(commits, self._facts, write_rows, drift=self._drift)
            except ReadAgain:
                continue
            except DeliveryReadError as error:
                spoilt = next(
                    w for w in work if w.commit.load and w.commit.load.delivery_id == error.delivery_id
                )
                self._fail(spoilt.commit, error.cause)
                return self._commit_around(work, spoilt)
            except MarkerConflict:
                self._resolve_conflict([item.commit for item in work])
                raise
            except (Unavailable, ConfigError):
                raise
            except Exception as error:  # noqa: BLE001 - The database does not say whose row it refused.
                if len(work) > 1:
                    return self._commit(work[: len(work) // 2]) + self._commit(work[len(work) // 2 :])
                self._fail(work[0].commit, error)
                return 0
            dialects = {
                w.commit.load.delivery_id: _dialect(w.rows.report()) for w in work if w.commit.load and w.rows
            }
            self._target.record(committed, self._facts, dialects)
            changed = {marker.delivery_id for commit in committed.commits for marker in commit.leaving}
            for id_ in [id_ for id_, failure in self._failures.items() if failure.blocked_by in changed]:
                del self._failures[id_]
            self._is_stale, self._conflicts = True, 0
            break
        return len(work)

    def _commit_around(self, work: list[_Work], spoilt: _Work) -> int:
        """Applies all the commits except `spoilt`, and returns how many got in.

        They go in three transactions, so that a further bad file has only its own part read again.
        """
        at = next(place for place, item in enumerate(work) if item is spoilt)
        middle = (at + 1 + len(work)) // 2
        return sum(map(self._commit, [work[:at], work[at + 1 : middle], work[middle:]]))

    def _write_rows(self, work: list[_Work], load: Load, moment: datetime) -> list[Commit]:
        loads = [(item.commit.load, item.rows) for item in work if item.commit.load and item.rows]
        keys = self._source.change_keys
        if self._is_filedges_table():
            load.remove([RowKey(marker.content_hash) for marker, _ in loads if not marker.row_values])
        with closing(stamped(loads, as_upserts=bool(keys and keys.unique))) as batches:
            for (schema, _), alike in groupby(batches, _stored_schema):
                if len(schema):
                    filled = (batch for batch in alike if len(batch))
                    load.stage(schema, filled, moment, keys)
        return [self._confirmed(item) for item in work]

    def _confirmed(self, item: _Work) -> Commit:
        if not (item.rows and item.commit.load) or isinstance(item.rows.rows, Slice):
            return item.commit
        confirmed = self._source.confirm(item.commit, item.rows.report(), self._facts)
        if isinstance(confirmed, Refusal):
            raise DeliveryReadError(item.commit.load.delivery_id, confirmed)
        return confirmed

    def _is_filedges_table(self) -> bool:
        """Whether Filedge, which writes no markers, may have loaded the same files since our last run."""
        declared, columns = self._source.schema, self._target.table.columns()
        is_filedges = (
            columns and columns[0].name == "_id" and declared is not None and "_id" not in declared.names
        )
        return bool(is_filedges) and not self._target.by_key

    def _fail(self, commit: Commit, cause: object) -> None:
        """Makes a failure a fact for the next plan. One that no file can be blamed for stops the run."""
        sighting = commit.sighting
        if sighting is None or sighting.id in self._failures:
            raise Unavailable("destination_unavailable", f"{self._target.table.qualified_name}: {cause}")
        self._failures[sighting.id] = read_failure(sighting, cause, self._context.folder)

    def _resolve_conflict(self, commits: Sequence[Commit]) -> None:
        self._is_stale, self._conflicts = True, self._conflicts + 1
        if self._conflicts > CONFLICT_TRIES:
            raise Unavailable(
                "destination_unavailable", f"{self._target.table.name}: its markers keep changing"
            )
        recover_conflict(self._context, self._target, commits, self._facts)


def _dialect(report: ReadReport) -> dict[str, object]:
    """Returns how a file was read, for the audit."""
    return report.dialect | {"other_lines": report.other_lines} if report.other_lines else report.dialect


def _loads(commits: list[Commit]) -> list[Commit]:
    return [commit for commit in commits if commit.load]


def _stored_schema(batch: pa.Table) -> tuple[pa.Schema, list[object]]:
    """The fields that the table keeps, and their metadata, which the equality of schemas leaves out."""
    fields = [f for f in batch.schema if f.name not in _UNSTORED and not f.name.startswith(UNCHANGED_PREFIX)]
    return pa.schema(fields), [field.metadata for field in fields]
