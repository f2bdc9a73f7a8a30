"""Takes planned steps into the table. Rows and their markers commit together; the audit follows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import datetime
from itertools import groupby

from filedge_dagster.audit.records import now
from filedge_dagster.core.errors import BadInput, ConfigError, Unavailable
from filedge_dagster.core.interrupts import preserve_interrupts
from filedge_dagster.destinations.contract import Marker, MarkerConflict, MarkerState, TableColumn
from filedge_dagster.ingest.batches import Blamed, stamped
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.ledger import CONFLICT_TRIES, Change, Ledger
from filedge_dagster.ingest.receipt import note_quarantine, record_commit
from filedge_dagster.ingest.run import Run
from filedge_dagster.ingest.steps import Feed, Item, Parcel, Step
from filedge_dagster.readers.contract import ReadAgain

GROUP_BYTES = 32 << 20
GROUP_FILES = 5000


class Loader:
    def __init__(self, run: Run, journal: Journal, ledger: Ledger, feed: Feed) -> None:
        self._run = run
        self._journal = journal
        self._ledger = ledger
        self._table = ledger.table
        self._feed = feed
        self._conflicted: list[Item] = []
        self._done = self._total = 0

    def load(self, items: list[Item]) -> None:
        self._check_table()
        self._total, stalls = len(items), 0
        self._ledger.fetch(s.content_hash for item in items for s in (item.sighting, *item.earlier))
        items = self._feed.order(items)
        try:
            while items:
                plan = self._feed.plan(items)
                for item, error in plan.refused:
                    self._journal.fail(item, error)
                self._journal.hold(plan.held)
                self._take(list(_groups(plan.steps)))
                stalls = stalls + 1 if len(self._conflicted) + len(plan.later) == len(items) else 0
                if stalls > CONFLICT_TRIES:
                    raise Unavailable(
                        "destination_unavailable", f"{self._table.name}: its markers keep changing"
                    )
                items, self._conflicted = self._conflicted + plan.later, []
        except BaseException:
            with suppress(Unavailable):
                self._journal.release()
            raise

    def _check_table(self) -> None:
        """A table that does not fit the declared columns is no file's fault."""
        if self._feed.schema is not None and self._table.columns() is not None:
            try:
                with self._table.transaction():
                    self._table.prepare(self._feed.schema)
            except BadInput as error:
                raise Unavailable(error.code, error.detail) from error

    def _take(self, groups: list[list[Step]]) -> None:
        """Commit each group while the next is read, unless either has been through a death."""
        with ThreadPoolExecutor(1, "filedge-reader") as reader:
            ahead: Future[Sequence[Parcel | Exception]] | None = None
            for group, following in zip(groups, [*groups[1:], []], strict=False):
                if _is_suspect(group) or _is_suspect(following):
                    following = []
                if ahead is None:
                    self._journal.claim(group, len(group) + len(following))
                fetched = ahead.result() if ahead else self._feed.fetch(group)
                self._journal.claim(following, len(group) + len(following))
                ahead = reader.submit(self._feed.fetch, following) if following else None
                self._commit(self._sound(group, fetched))
                del fetched
                self._journal.release(step.content_hash for step in group if step.action == "load")
                self._done += len(group)
                self._run.progress("Loading", min(self._done, self._total), self._total)

    def _sound(self, group: list[Step], fetched: Sequence[Parcel | Exception]) -> list[Parcel]:
        for step, outcome in zip(group, fetched, strict=True):
            if isinstance(outcome, Unavailable | ConfigError):
                raise outcome
            if isinstance(outcome, Exception):
                self._journal.fail(step.item, outcome)
        return [outcome for outcome in fetched if isinstance(outcome, Parcel)]

    def _commit(self, parcels: list[Parcel]) -> None:
        """Get in as many of these as can be, leaving out any that spoils the transaction."""
        while parcels:
            try:
                changes = self._transact(parcels)
            except ReadAgain:
                continue
            except Blamed as blamed:
                self._journal.fail(blamed.parcel.step.item, blamed.cause)
                parcels = [parcel for parcel in parcels if parcel is not blamed.parcel]
                continue
            except MarkerConflict:
                self._ledger.forget()
                self._conflicted += [parcel.step.item for parcel in parcels]
                self._ledger.fetch(item.sighting.content_hash for item in self._conflicted)
            except (Unavailable, ConfigError):
                raise
            except Exception as error:  # noqa: BLE001 - The database does not say whose row it refused.
                self._narrow_down(parcels, error)
            else:
                self._ledger.committed(changes)
                record_commit(self._run, self._journal, self._ledger, [p.step for p in parcels], changes)
            return

    def _narrow_down(self, parcels: list[Parcel], error: Exception) -> None:
        if len(parcels) > 1:
            self._commit(parcels[: len(parcels) // 2])
            self._commit(parcels[len(parcels) // 2 :])
            return
        step = parcels[0].step
        if isinstance(error, BadInput):
            error = BadInput(error.code, f"{step.path}: {error.detail}")
        self._journal.fail(step.item, error)

    def _may_have_rows(self, step: Step, columns: list[TableColumn]) -> bool:
        """Whether a delivery is being reloaded, or the table is Filedge's, which loads without markers."""
        declared = self._feed.schema
        filedges = columns[0].name == "_id" and declared is not None and "_id" not in declared.names
        return (filedges or self._ledger.get(step.content_hash) is not None) and not self._feed.change_keys

    def _transact(self, parcels: list[Parcel]) -> list[Change]:
        steps, table, keys = [parcel.step for parcel in parcels], self._table, self._feed.change_keys
        if all(step.action == "pass" and not step.supersedes for step in steps):
            return []
        moment = now()
        with preserve_interrupts(), table.transaction():
            if columns := table.columns():
                if any(step.removal == "everything" for step in steps):
                    table.clear()
                leaving = [m.content_hash for s in steps if s.removal == "superseded" for m in s.supersedes]
                # A delivery's own earlier rows go only now that new ones come.
                loads = (step for step in steps if step.action == "load")
                leaving += [step.content_hash for step in loads if self._may_have_rows(step, columns)]
                if leaving:
                    table.delete(leaving)
            for schema, alike in groupby((p for p in parcels if p.schema is not None), lambda p: p.schema):
                table.prepare(schema)
                with closing(stamped(list(alike), self._feed.mark_changes if keys else None)) as batches:
                    if keys:
                        table.apply(batches, keys, moment)
                    else:
                        table.append(batches, moment)
            changes = [self._ledger.change(marker) for step in steps for marker in _markers(step, moment)]
            table.mark(changes)
            note_quarantine(self._run, steps)
        return changes


def _markers(step: Step, moment: datetime) -> Iterator[Marker]:
    for marker in step.supersedes:
        grew_into = step.content_hash if step.grew else None
        yield marker._replace(state="superseded", in_table=True, grew_into=grew_into)
    yield from (marker._replace(in_table=False) for marker in step.reloads)
    if step.action != "pass":
        rows, size = step.report.rows if step.report else 0, step.item.sighting.size
        state: MarkerState = "live" if step.action == "load" else "superseded"
        yield Marker(
            step.content_hash, rows, step.path, size, 0, state, moment, True, step.scope, step.event_time
        )


def _groups(steps: list[Step]) -> Iterator[list[Step]]:
    """Steps that share a transaction: as many as fit in memory, and fewer after a death."""
    group: list[Step] = []
    size, most = 0, GROUP_FILES
    for step in steps:
        weight = (step.item.sighting.size or 0) if step.action == "load" else 0
        limit = step.item.delivery.group_limit or GROUP_FILES
        if group and (size + weight > GROUP_BYTES or len(group) >= most or limit != most):
            yield group
            group, size = [], 0
        group.append(step)
        size, most = size + weight, limit
    if group:
        yield group


def _is_suspect(group: list[Step]) -> bool:
    return bool(group) and group[0].item.delivery.group_limit is not None
