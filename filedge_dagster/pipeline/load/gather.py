"""Looks up, by index, the facts that bear on some files."""

from collections.abc import Collection, Sequence
from itertools import islice

from filedge_dagster.audit.records import Sighting, State
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.completeness.gaps import nearby_ranges
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.members import distinct
from filedge_dagster.core.paths import REDROP_NAME
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.identity import Content, delivery_ids
from filedge_dagster.pipeline.load.compare import Comparer
from filedge_dagster.pipeline.load.values import DeliveryValues
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.pipeline.plan.ordering import Snapshot
from filedge_dagster.pipeline.plan.upserts import Timeline
from filedge_dagster.storage.content import Contents

_RECENT = 100
"""How many of the latest files of an `upsert` pipeline are looked at first. Most arrivals come after them."""


def common_facts(
    session: AuditSession, arrivals: Sequence[Sighting], ids: Collection[str], *, live: bool
) -> Facts:
    """The facts that every planner needs: the markers with these ids, and with `live` all live ones too."""
    facts = Facts(arrivals, session.markers.get(ids) | (session.markers.live() if live else {}))
    deliveries = session.deliveries.accepted_or_interrupted({sighting.delivery_id for sighting in arrivals})
    facts.accepted = {delivery.delivery_id for delivery in deliveries if delivery.accepted}
    facts.group_limits = {d.delivery_id: d.group_limit for d in deliveries if d.group_limit}
    if live:
        facts.failed = _failed(session)
        facts.markers = session.markers.get({s.delivery_id for s, _ in facts.failed}) | facts.markers
    return facts


def _failed(session: AuditSession) -> list[tuple[Sighting, Finding]]:
    refused = session.deliveries.unfinished(State.FAILED)
    errors = {d.delivery_id: d.error for d in refused if d.error and not d.retracted}
    seen = session.sightings.of(errors)
    return [(sighting, error) for id_, error in errors.items() for sighting in seen[id_]]


def add_related_markers(session: AuditSession, markers: dict[str, Marker]) -> None:
    """Adds these deliveries' members, the versions that they grew into, and those that depend on any."""
    fresh = dict(markers)
    while fresh:
        longer = {m.grew_into for m in fresh.values() if m.cause is Cause.GREW and m.grew_into}
        members = {member for marker in fresh.values() for member in marker.members}
        found = session.markers.get((longer | members) - markers.keys()) | session.markers.dependants(fresh)
        fresh = {id_: marker for id_, marker in found.items() if id_ not in markers}
        markers |= fresh


class FileFacts:
    """Gathers the facts for a pipeline's files."""

    def __init__(self, context: RunContext, pipeline: Pipeline, contents: Contents) -> None:
        self._context = context
        self._pipeline = pipeline
        self._values = DeliveryValues(pipeline, contents)
        self._comparer = Comparer(pipeline, contents)

    def gather(self, arrivals: Sequence[Sighting], reloading: str | None = None) -> Facts:
        context, pipeline = self._context, self._pipeline
        with context.reading() as session:
            names = session.markers.by_name([sighting.path for sighting in arrivals])
            ids = {*names.values(), *(sighting.delivery_id for sighting in arrivals)}
            facts = common_facts(session, arrivals, ids, live=pipeline.write_mode == "truncate")
            # A refused snapshot takes its name when a newer one loads.
            earlier = session.markers.by_name([sighting.path for sighting, _ in facts.failed])
            facts.markers = session.markers.get(set(earlier.values())) | facts.markers
            facts.names, facts.reloading = names | earlier, reloading
            if pipeline.replace_by:  # The parts of one delivery may have been refused in earlier runs.
                facts.failed = _failed(session)
            facts.origins = _origins(session, facts)
            unsettled = [s for s in arrivals if reloading or not _was_accepted_here(s, facts)]
            self._values.add_to(facts, {s.id for s in arrivals if _is_applied_here(s, facts)})
            _add_rival_versions(session, facts, pipeline)
            _add_members(session, facts, pipeline)
            if context.share:
                facts.rivals = [s for s in session.sightings.open() if not context.owns(s.path)]
            members = self._comparer.new_members(facts, unsettled)
            if self._comparer.compares_lines and session.markers.any_live():
                fingerprints = [sighting.fingerprint for sighting in unsettled if sighting.fingerprint]
                fingerprints += [member.fingerprint for _, member in members.values()]
                facts.markers = session.markers.sharing_lines(fingerprints) | facts.markers
            add_related_markers(session, facts.markers)
            facts.ranges = nearby_ranges(session, () if pipeline.replaces_files else unsettled)
            pairs = set(self._comparer.candidates(facts, unsettled, members))
            files = {sighting.delivery_id: sighting for sighting in (*facts.rivals, *arrivals)}
            wanted = self._comparer.files_to_read(pairs, facts) - files.keys()
            if self._pipeline.on_reused_name == "replace":
                wanted.update(id_ for id_ in names.values() if facts.markers[id_].rows)
            present = session.sightings.of(wanted)
        # An archived file still stands for its path, until other bytes land there.
        taken = {sighting.path for sighting in arrivals}
        facts.present_at = {
            id_: [s.path for s in seen if s.present or s.path not in taken] for id_, seen in present.items()
        }
        files = {id_: seen[0] for id_, seen in present.items()} | files
        facts.starts_with = self._comparer.starts(pairs, facts, files, members)
        return facts


def _was_accepted_here(sighting: Sighting, facts: Facts) -> bool:
    """Whether a file has been accepted at its path before, so that nothing need be compared with it."""
    own = facts.own(sighting)
    return bool(own and own.fingerprint and own is facts.named(sighting))


def _is_applied_here(sighting: Sighting, facts: Facts) -> bool:
    """Whether a file has been accepted at its path, and is not to be read again."""
    own = facts.own(sighting)
    return bool(own and own is facts.named(sighting) and not own.is_lost and not facts.reloading)


def _add_rival_versions(session: AuditSession, facts: Facts, pipeline: Pipeline) -> None:
    """Adds the markers that the arrivals must be put in order with, under `replace_by` or `upsert`."""
    facts.markers = session.markers.in_scopes(set(facts.scopes.values())) | facts.markers
    if pipeline.write_mode == "upsert":
        waiting, latest = list(map(Snapshot.of_file, facts.arrivals)), session.markers.latest_upserts(_RECENT)
        if len(latest) == _RECENT and not all(map(Timeline(list(latest.values()), waiting).reaches, waiting)):
            latest = session.markers.latest_upserts(None)
        facts.markers = latest | facts.markers


def _add_members(session: AuditSession, facts: Facts, pipeline: Pipeline) -> None:
    """Identifies the members of the arrivals that have several, and adds their markers."""
    archives = [
        s
        for s in facts.arrivals
        if len(distinct(s.members)) > 1
        if not pipeline.replaces_files or ((own := facts.own(s)) and own.members)
    ]
    contents = [
        Content("", member.content_hash, member.payload_hash, s.path_values)
        for s in archives
        for member in s.members or ()
    ]
    ids = delivery_ids(pipeline, session, contents)
    unused = iter(ids)
    facts.member_ids = {s.id: list(islice(unused, len(s.members or ()))) for s in archives}
    facts.markers = session.markers.get(ids) | facts.markers
    is_name_reused = any(facts.named(s) not in (None, facts.own(s)) for s in facts.arrivals)
    if pipeline.on_reused_name == "replace" and is_name_reused:
        facts.markers = session.markers.with_members() | facts.markers


def _origins(session: AuditSession, facts: Facts) -> dict[str, str]:
    """Finds, by the hash in its name, the delivery or the member that each redrop file came from."""
    origins = {}
    for sighting in facts.arrivals:
        if ".redrop." in sighting.path and (named := REDROP_NAME.search(sighting.path)):
            ids = session.sightings.ids_by_hash_start(named[1])
            markers = session.markers.get(ids)
            members = session.markers.get({id_ for marker in markers.values() for id_ in marker.members})
            facts.markers = markers | members | facts.markers
            quarantined = named[0].partition("redrop")[0]
            own = [id_ for id_, member in members.items() if quarantined in (member.quarantine_path or "")]
            if ids:
                origins[sighting.path] = max(own or markers or ids)
    return origins
