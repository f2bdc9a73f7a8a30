"""Plans and reads Rivet runs for the loader."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import pyarrow as pa

from filedge_dagster.config.entries import Rivet
from filedge_dagster.core.errors import BadInput, Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.destinations.contract import (
    DELETE_COLUMN,
    HASH_COLUMN,
    ORDER_COLUMN,
    TIME_COLUMN,
    ChangeKeys,
    Marker,
)
from filedge_dagster.ingest.ledger import Ledger
from filedge_dagster.ingest.rivet.engine import HELD
from filedge_dagster.ingest.steps import Item, Parcel, Plan, Step, refusal
from filedge_dagster.manifests import rivet
from filedge_dagster.readers import ReadReport


class RivetFeed:
    schema = None

    def __init__(
        self, entry: Rivet, folder: Folder, survey: rivet.Survey, ledger: Ledger, failed: Collection[str]
    ) -> None:
        self._entry = entry
        self._folder = folder
        self._ledger = ledger
        self._runs = {run.content_hash: run for run in survey.runs}
        self._logged = not entry.keys and any(run.baseline or run.effect == "changes" for run in survey.runs)
        self._baselines = [run for run in survey.runs if run.baseline and not run.superseded]
        self._starts = [run for run in survey.runs if run.from_start]
        self._damaged = set(failed)
        stored = (c.name for c in ledger.table.columns() or () if c.name not in (HASH_COLUMN, TIME_COLUMN))
        self._columns = {_likeness(name): pa.field(name, pa.null()) for name in stored}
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
        self._damaged |= {item.sighting.content_hash for item in items if item.sighting.problem}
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
        planned: set[str] = set()
        replacing: set[str] = set()
        for item in items:
            run = self._runs.get(item.sighting.content_hash)
            # What a run does depends on whether a whole copy of its stream gets in.
            blocked = (run and run.stream in replacing) or (
                plan.steps and plan.steps[0].removal == "everything"
            )
            if blocked or item.sighting.content_hash in planned:
                plan.later.append(item)
                continue
            try:
                step = self._step(item, live, copies)
            except BadInput as error:
                plan.refused.append((item, error))
                continue
            if isinstance(step, str):
                plan.held.append((item, Finding.warning(HELD, self._folder.locate(item.sighting.path), step)))
            elif step.removal == "everything" and plan.steps:
                plan.later.append(item)
                replacing.add(self._runs[step.content_hash].stream)
            else:
                plan.steps.append(step)
                planned.add(step.content_hash)
                if step.action == "load" and run and run.effect == "replace":
                    replacing.add(run.stream)
        return plan

    def _step(self, item: Item, live: list[Marker], copies: list[rivet.Run]) -> Step | str:
        """What the item does, or why it must wait."""
        run, own = self._runs.get(item.sighting.content_hash), self._ledger.get(item.sighting.content_hash)
        if own and own.in_table:
            if own.state == "retracted":
                item.sighting.findings = []  # Nobody needs to hear of its damage again.
            return Step(item, "pass")
        if problem := item.sighting.problem:
            raise refusal(problem)
        if run is None or not run.ready:
            return "the export is not complete"
        step = Step(item, "load", scope=run.scope, event_time=run.finished_at)
        if self._is_outdated(run, live, copies):
            step.action, step.note = "skip", "a later whole copy stands in for it"
            return step
        if awaited := self._awaited(run):
            return f"it waits for run {awaited.run_id}, which cannot load"
        if run.effect is None:
            cause = (
                "nothing says whether a keyset run is a whole copy. Set `keyset: replace` or `keyset: add`"
            )
            raise BadInput("keyset_undeclared", f"{self._folder.locate(run.path)}: {cause}")
        versions = self._rewritten[run.content_hash] - {run.content_hash}
        self._refuse_restart(run, live, versions)
        if versions or run.effect == "replace":
            others = [marker for marker in live if marker.content_hash != run.content_hash]
            step.supersedes = [
                m for m in others if m.content_hash in versions or run.displaces(m.scope, m.event_time)
            ]
        if step.supersedes and self.change_keys:
            # The table remembers the changes that it has seen, and would prefer them to the new copy.
            step.removal, step.reloads = "everything", [m for m in others if m not in step.supersedes]
        return step

    def _is_outdated(self, run: rivet.Run, live: list[Marker], copies: list[rivet.Run]) -> bool:
        if run.superseded and run.manifest.split_window:
            return True
        if any(copy is not run and copy.displaces(run.scope, run.finished_at) for copy in copies):
            return True
        # The later copy may have left the folder since it was loaded.
        return run.effect == "replace" and any(
            marker.event_time and marker.event_time > run.finished_at
            for marker in live
            if marker.in_table and marker.content_hash not in self._runs
            if rivet.layout.split(marker.path)[0] == run.prefix and marker.scope not in run.other_units
        )

    def _awaited(self, run: rivet.Run) -> rivet.Run | None:
        """A unit waits for the rest of its split to be sound, and changes wait for their baseline."""
        needed = []
        if run.effect == "changes":
            needed = [baseline for baseline in self._baselines if baseline.stream == run.stream]
        elif run.other_units:
            units = (r for r in self._runs.values() if r.scope in run.other_units and not r.superseded)
            needed = [unit for unit in units if unit.content_hash in self._damaged]
        markers = ((other, self._ledger.get(other.content_hash)) for other in needed)
        return next((other for other, marker in markers if not (marker and marker.in_table)), None)

    def _refuse_restart(self, run: rivet.Run, live: list[Marker], versions: set[str]) -> None:
        """The folder cannot show a restart if it was emptied along with Rivet's state. The markers can."""
        if run.effect != "add" or self.change_keys:
            return
        starts = [r for r in self._starts if r.scope == run.scope and r.finished_at <= run.finished_at]
        if not starts or self._ledger.get((start := starts[-1]).content_hash):
            return
        for marker in live:
            same = marker.rows and marker.scope == run.scope and marker.content_hash not in versions
            if same and marker.event_time and marker.event_time < start.finished_at:
                cause = (
                    f"run {start.run_id} started over, and the table has the rows of {marker.path} already"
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
        fields = [field for field in schema if field.name not in (DELETE_COLUMN, ORDER_COLUMN)]
        own = {_likeness(field.name): field for field in fields}
        # A column that the source has dropped, or did not have yet, is NULL in this run's rows.
        lacking = [field for key, field in self._columns.items() if key not in own]
        self._columns = own | self._columns
        stored = pa.schema(fields + lacking)
        return Parcel(step, stored, partial(self._rows, step, run, rows, lacking))

    def _rows(
        self, step: Step, run: rivet.Run, rows: rivet.RunRows, lacking: list[pa.Field]
    ) -> Iterator[pa.Table]:
        report = ReadReport()
        for batch in rows.batches():
            report.rows += len(batch)
            shaped = self._shaped(batch, run)
            for field in lacking:
                shaped = shaped.append_column(field, pa.nulls(len(batch), field.type))
            yield shaped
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


def _likeness(name: str) -> bytes:
    """The same for a column's name and for what a destination makes of it: folded, suffixed or shortened."""
    return name.lower().rstrip("_").encode()[:50]
