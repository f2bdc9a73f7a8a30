"""What the person on call can do: try again, accept, take back, and load again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.findings import acknowledge_findings
from filedge_dagster.audit.records import (
    FILE_TOPICS,
    Delivery,
    EventKind,
    HistoryEvent,
    Outcome,
    Sighting,
)
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import Progress, ShownFolder
from filedge_dagster.audit.writer import StateWriter
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.actor import current_actor
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.pipeline.finalize import settle_table
from filedge_dagster.pipeline.load.gather import add_related_markers
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.repairs import (
    against_reload,
    against_retraction,
    plan_reload_of_all,
    plan_retraction,
)
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.runner import Runner

Confirm = Callable[[Sequence[Marker]], None]
"""Is told whose rows are about to leave the table, and raises to stop that."""


def requeue(
    audit: Audit, entry: str, ids: Sequence[str], accept_reason: str | None = None, actor: str | None = None
) -> None:
    """Gives failed or held deliveries a fresh start. With a reason, they are accepted as they are."""
    with audit.writing(entry) as session:
        writer = StateWriter(session, actor=actor or current_actor())
        writer.requeue(list(session.deliveries.get(ids).values()), accept_reason)


def can_be_accepted(delivery: Delivery) -> bool:
    """Whether a delivery is kept out by a claim or a doubt, and not by what it holds."""
    from filedge_dagster.manifests.claims import FALSE_CLAIMS
    from filedge_dagster.pipeline.plan.doubts import DOUBTS
    from filedge_dagster.readers import DOUBTS as READING_DOUBTS

    is_about_sidecar = (delivery.error_path or "").endswith(SIDECAR_SUFFIX)
    return is_about_sidecar or delivery.error_code in FALSE_CLAIMS | DOUBTS | READING_DOUBTS


def acknowledge(audit: Audit, ids: Sequence[int], reason: str, actor: str | None = None) -> None:
    """Stops findings from standing: all of them, or none if one is not standing."""
    with audit.connect(write=True) as connection:
        entries = acknowledge_findings(connection, ids, reason, actor or current_actor())
        if unknown := set(ids).difference(entries):
            raise FiledgeError(
                "not_found", f"no standing finding has the id {min(unknown)}; nothing was changed"
            )
        for entry in set(entries.values()):
            # The entry's sensor then asks for a run, which evaluates its checks again.
            state = AuditSession(connection, entry).state
            state.update(Progress, unfinished=True)
            state.update(ShownFolder, digest="")


@dataclass
class Repairs:
    """Each method takes the entry's lock, and so waits for a run that is under way."""

    runner: Runner

    def __post_init__(self) -> None:
        self.runner.context.actor = self.runner.context.actor or current_actor()

    def retract(self, delivery_id: str, reason: str | None, confirm: Confirm | None = None) -> int:
        """Takes a delivery's rows out and keeps it out. Returns how many there were."""
        context, format = self.runner.context, self.runner.format
        with context.locked(), self.runner.open_table() as target:
            with context.reading() as session:
                delivery = session.deliveries.get([delivery_id])[delivery_id]
                facts = Facts((), session.markers.get([delivery_id]))
                facts.markers |= session.markers.in_scopes([m.scope for m in facts.markers.values()])
                add_related_markers(session, facts.markers)
            is_snapshot = self._has_snapshots() and target.table.has_rows()
            marker = facts.markers.get(delivery_id)
            _refuse(
                "retract",
                delivery,
                against_retraction(marker, facts, by_key=format.by_key, is_snapshot=is_snapshot),
            )
            commit = plan_retraction(delivery, facts, context.entry, reason)
            if confirm:
                confirm([marker for marker in commit.leaving if marker.container != delivery_id])
            committed = target.commit([commit], facts)
            target.record(committed, facts)
            with context.writing() as session:
                paths = [sighting.path for sighting in session.sightings.of([delivery_id])[delivery_id]]
                for topic in FILE_TOPICS:
                    context.report(session, topic, [], paths)
                settle_table(context, session, format, target)
            if commit.updates:
                self.runner.register(self.runner.discover())
                self.runner.load_into(target)  # The version before it comes back.
        return committed.rows_removed

    def reload(self, delivery_id: str, reason: str | None, confirm: Confirm | None = None) -> int:
        """Loads a delivery again. Its old rows leave in the transaction that brings the new ones."""
        from filedge_dagster.pipeline.load.loader import Loader

        runner, context, format = self.runner, self.runner.context, self.runner.format
        with context.locked():
            runner.register(runner.discover())  # So that a file that has gone or changed is refused.
            with self.runner.open_table() as target:
                with context.reading() as session:
                    delivery = session.deliveries.get([delivery_id])[delivery_id]
                    delivery_id, restoring = _file_with_rows(session, delivery_id)
                    present = session.sightings.of([delivery_id])[delivery_id]
                    markers = session.markers.get([delivery_id])
                source = format.source(target)
                facts = source.gather(sorted(present, key=lambda s: s.path != delivery.path), delivery_id)
                facts.markers, facts.reason, facts.restoring = markers | facts.markers, reason, restoring
                facts.markers |= {restoring.delivery_id: restoring} if restoring else {}
                marker = facts.markers.get(delivery_id)
                _refuse(
                    "reload",
                    delivery,
                    against_reload(marker, facts, by_key=format.by_key, is_snapshot=self._has_snapshots()),
                )
                leaving = (m for commit in source.plan(facts).commits[:1] for m in commit.leaving)
                others = [
                    m
                    for m in leaving
                    if m.delivery_id in facts.markers and facts.markers[m.delivery_id].is_live
                    if not m.container
                ]
                if confirm and (others := [m for m in others if m.delivery_id != delivery_id]):
                    confirm(others)
                loader = Loader(context, target, source)
                loader.check_table()
                refusals = loader.apply(facts)
                with context.writing() as session:
                    settle_table(context, session, format, target)
        is_outdated = not refusals and marker and marker.is_retracted and self._has_corrections()
        if not (context.result.committed or context.result.duplicates or is_outdated):
            notes = (file.detail for file in context.result.files if file.detail)
            raise FiledgeError(
                "reload_failed", str(refusals[0].finding) if refusals else next(notes, delivery.path)
            )
        return context.result.rows_committed

    def reload_all(self, reason: str | None, confirm: Confirm | None = None) -> RunResult:
        """Loads every live delivery again, once all their files have proved to fit the present config."""
        from filedge_dagster.pipeline.load.rehearsal import rehearse

        runner, context = self.runner, self.runner.context
        with context.locked():
            runner.register(runner.discover())
            with runner.open_table() as target:
                with context.reading() as session:
                    live = session.markers.live()
                    files = session.sightings.of(live)
                facts = Facts((), _due_again(live, files))
                deliveries = [marker for marker in facts.markers.values() if not marker.container]
                if confirm:
                    confirm(deliveries)
                source = runner.format.source(target, dry_run=True)
                rehearse(context, source, _files_to_read(facts, files))
                is_retyped = not target.can_take(source.schema)
                commit = plan_reload_of_all(facts, by_key=target.by_key, empties=is_retyped or target.by_key)
                target.record(target.commit([commit], facts), facts)
                with context.writing() as session:
                    events = (
                        HistoryEvent(m.delivery_id, EventKind.RELOADED, m.path, reason) for m in deliveries
                    )
                    context.writer(session).record(target.table.name, (), events=events)
                runner.load_into(target, retyped=is_retyped)
        return context.result

    def _has_corrections(self) -> bool:
        entry = self.runner.context.entry
        return isinstance(entry, Pipeline) and bool(entry.replace_by)

    def _has_snapshots(self) -> bool:
        entry = self.runner.context.entry
        return isinstance(entry, Pipeline) and entry.write_mode == "truncate"


def _files_to_read(facts: Facts, files: Mapping[str, Sequence[Sighting]]) -> list[Sighting]:
    """Returns the best file of each delivery. A refused one is not needed if an archive has its content."""
    best = (min(files[id_], key=_is_refused) for id_ in facts.markers if files[id_])
    return [file for file in best if not (_is_refused(file) and facts.holders(file.delivery_id))]


def _is_refused(sighting: Sighting) -> bool:
    return sighting.outcome is Outcome.FAILED or (sighting.outcome is None and bool(sighting.problem))


def _due_again(live: dict[str, Marker], files: Mapping[str, Sequence[Sighting]]) -> dict[str, Marker]:
    """Returns the live deliveries that have a file to load from. Refuses if one with rows has none."""
    at_hand = {id_ for id_ in live if files[id_]}
    at_hand.update(member for id_ in tuple(at_hand) for member in live[id_].members)
    if gone := [
        m.path or m.content_hash for id_, m in live.items() if id_ not in at_hand and m.rows and not m.members
    ]:
        more = f" and {len(gone) - 3:,} more" if gone[3:] else ""
        cause = f"{', '.join(gone[:3])}{more} can no longer be read. Put each back, or retract it"
        raise ConfigError("refused", f"cannot reload all, so nothing was changed: {cause}")
    return {id_: marker for id_, marker in live.items() if id_ in at_hand}


def _file_with_rows(session: AuditSession, delivery_id: str) -> tuple[str, Marker | None]:
    """The delivery to read for a reload. If a retracted file has since grown, that is the longer one."""
    marker = session.markers.get([delivery_id]).get(delivery_id)
    if (
        marker
        and marker.is_retracted
        and marker.rows
        and not session.sightings.of([delivery_id])[delivery_id]
    ):
        for longer in session.markers.get(session.markers.by_name([marker.path]).values()).values():
            if longer.is_live and longer.skipped_rows == marker.skipped_rows + marker.rows:
                return longer.delivery_id, marker
    return delivery_id, None


def _refuse(action: str, delivery: Delivery, cause: str | None) -> None:
    if cause:
        raise ConfigError("refused", f"cannot {action} {delivery.path}: {cause}")
