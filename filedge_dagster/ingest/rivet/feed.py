"""Plans and reads Rivet runs for the loader."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from filedge_dagster.config.entries import Rivet
from filedge_dagster.destinations.contract import DELETE_COLUMN, ORDER_COLUMN, ChangeKeys, Marker
from filedge_dagster.errors import BadInput, Unavailable
from filedge_dagster.folder import Folder
from filedge_dagster.ingest.ledger import Ledger
from filedge_dagster.ingest.steps import Item, Parcel, Plan, Step, refusal
from filedge_dagster.manifests import rivet
from filedge_dagster.readers import ReadReport


class RivetFeed:
    schema = None

    def __init__(self, entry: Rivet, folder: Folder, survey: rivet.Survey, ledger: Ledger) -> None:
        self._entry = entry
        self._folder = folder
        self._ledger = ledger
        self._runs = {run.content_hash: run for run in survey.runs}
        self._logged = not entry.keys and any(run.baseline or run.effect == "changes" for run in survey.runs)
        self._damaged: set[str] = set()
        self._rewritten: dict[str, set[str]] = {}
        tables = {run.source for run in survey.runs if run.manifest.source.table and not run.superseded}
        if len(tables) > 1:
            names = ", ".join(sorted(name for _, name in tables))
            raise Unavailable(
                "several_sources", f"{folder.location} has exports of {names}. Give each an entry"
            )
        self.change_keys = ChangeKeys(entry.keys, ORDER_COLUMN) if entry.keys else None

    def order(self, items: list[Item]) -> list[Item]:
        """Whole copies go first and newest first, so that an older one is read only if the newer fails."""
        self._damaged = {item.sighting.content_hash for item in items if item.sighting.problem}
        for item in items:
            # `--resume` writes a run's manifest again with other parts, which makes it another delivery.
            run_id = item.sighting.provenance.external_run_id
            versions = {s.content_hash for s in item.earlier if s.provenance.external_run_id == run_id}
            self._rewritten[item.sighting.content_hash] = versions

        def key(item: Item) -> tuple[int, float]:
            run = self._runs.get(item.sighting.content_hash)
            moment = run.finished_at.timestamp() if run else 0
            return (0, -moment) if run and run.effect == "replace" else (1, moment)

        return sorted(items, key=key)

    def plan(self, items: list[Item]) -> Plan:
        plan, live = Plan(), self._ledger.live()
        copies = [run for m in live if (run := self._runs.get(m.content_hash)) and run.effect == "replace"]
        planned = set()
        for index, item in enumerate(items):
            if item.sighting.content_hash in planned:
                plan.later.append(item)
                continue
            try:
                step = self._step(item, live, copies)
            except BadInput as error:
                plan.refused.append((item, error))
                continue
            if step:
                plan.steps.append(step)
                planned.add(step.content_hash)
                if step.action == "load" and self._runs[step.content_hash].effect == "replace":
                    plan.later += items[index + 1 :]
                    break
        return plan

    def _step(self, item: Item, live: list[Marker], copies: list[rivet.Run]) -> Step | None:
        """None for a run that must wait for another."""
        run, own = self._runs.get(item.sighting.content_hash), self._ledger.get(item.sighting.content_hash)
        if own and own.in_table:
            return Step(item, "pass")
        if problem := item.sighting.problem:
            raise refusal(problem)
        if run is None or not run.ready:
            return None
        step = Step(item, "load", scope=run.scope, event_time=run.finished_at)
        stale_unit = run.superseded and run.manifest.split_window
        if stale_unit or any(
            copy is not run and copy.displaces(run.scope, run.finished_at) for copy in copies
        ):
            step.action, step.note = "skip", "a later whole copy stands in for it"
            return step
        if self._must_wait(run, copies):
            return None
        if run.effect is None:
            cause = (
                "nothing says whether a keyset run is a whole copy. Set `keyset: replace` or `keyset: add`"
            )
            raise BadInput("keyset_undeclared", f"{self._folder.locate(run.path)}: {cause}")
        others = [marker for marker in live if marker.content_hash != run.content_hash]
        versions = [marker for marker in others if marker.content_hash in self._rewritten[run.content_hash]]
        self._refuse_restart(run, [marker for marker in others if marker not in versions])
        step.supersedes = [m for m in others if m in versions or run.displaces(m.scope, m.event_time)]
        if step.supersedes and self.change_keys:
            # The table remembers the changes that it has seen, and would prefer them to the new copy.
            step.removal, step.reloads = "everything", [m for m in others if m not in step.supersedes]
        return step

    def _must_wait(self, run: rivet.Run, copies: list[rivet.Run]) -> bool:
        """A unit waits for the rest of its split to be sound, and changes wait for their baseline."""
        if run.effect == "changes":
            baselines = (
                r for r in self._runs.values() if r.baseline and r.stream == run.stream and not r.superseded
            )
            return any(r not in copies and not self._ledger.get(r.content_hash) for r in baselines)
        units = (r for r in self._runs.values() if r.scope in run.other_units and not r.superseded)
        return any(unit.content_hash in self._damaged or not unit.loadable for unit in units)

    def _refuse_restart(self, run: rivet.Run, live: list[Marker]) -> None:
        """The folder cannot show a restart if it was emptied along with Rivet's state. The markers can."""
        if run.effect != "add" or self.change_keys:
            return
        starts = (r for r in self._runs.values() if r.from_start and r.scope == run.scope)
        start = max((r for r in starts if r.finished_at <= run.finished_at), key=_finish, default=None)
        if start and (start is run or not self._ledger.get(start.content_hash)):
            loaded = (m for m in live if m.rows and m.scope == run.scope and m.event_time)
            if earlier := next(
                (m for m in loaded if m.event_time and m.event_time < start.finished_at), None
            ):
                cause = (
                    f"run {start.run_id} started over, and the table has the rows of {earlier.path} already"
                )
                advice = "Retract the earlier runs, then requeue this one"
                raise BadInput("export_restarted", f"{self._folder.locate(run.path)}: {cause}. {advice}")

    def fetch(self, steps: Sequence[Step]) -> Sequence[Parcel | Exception]:
        return [self._parcel(step) if step.action == "load" else Parcel(step) for step in steps]

    def mark_changes(self, batch: pa.Table) -> pa.Table:
        return batch

    def _parcel(self, step: Step) -> Parcel | Exception:
        run = self._runs[step.content_hash]
        try:
            rows = rivet.read_run(self._folder, run, self._entry.limits)
            if rows.schema is None:
                step.report = ReadReport()
                return Parcel(step)
            schema = self._shaped(rows.schema.empty_table(), run).schema
        except Exception as error:  # noqa: BLE001 - It fails this run alone.
            return error
        stored = pa.schema(field for field in schema if field.name not in (DELETE_COLUMN, ORDER_COLUMN))
        return Parcel(step, stored, partial(self._rows, step, run, rows))

    def _rows(self, step: Step, run: rivet.Run, rows: rivet.RunRows) -> Iterator[pa.Table]:
        report = ReadReport()
        for batch in rows.batches():
            report.rows += len(batch)
            yield self._shaped(batch, run)
        step.report = report

    def _shaped(self, batch: pa.Table, run: rivet.Run) -> pa.Table:
        if not self.change_keys:
            return rivet.as_log(batch, run) if self._logged else batch
        if absent := [key for key in self._entry.keys if key not in batch.column_names]:
            raise BadInput(
                "missing_column", f"{self._folder.locate(run.path)}: keys: it has no column {absent[0]!r}"
            )
        data, deleted, order = rivet.as_changes(batch, run)
        return data.append_column(ORDER_COLUMN, order).append_column(DELETE_COLUMN, deleted)


def _finish(run: rivet.Run) -> float:
    return run.finished_at.timestamp()
