"""Plans the members of an archive or folder, so that each content loads once, however it is wrapped.

Where files add to the table, each member has a marker of its own, and its rows carry its own hash. The
archive's marker lists them. A snapshot is not split up, since it stands or falls as a whole.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Cause, Marker
from filedge_dagster.core.members import Member
from filedge_dagster.pipeline.plan.actions import Commit, departure, superseded
from filedge_dagster.pipeline.plan.facts import Facts

if TYPE_CHECKING:
    from filedge_dagster.readers import ReadReport


def with_members(commit: Commit, facts: Facts, pipeline: Pipeline) -> Commit:
    """Adds to a commit what it does to members: those of its file, and those of the archives that leave."""
    sighting = commit.sighting
    if sighting is None:
        return commit
    members = members_by_id(sighting, facts)
    if not members and not any(marker.members for marker in commit.leaving):
        return commit
    # Content that the new file has too stays where it is.
    staying = {sighting.delivery_id, *members}
    leaving = [m for m in commit.leaving if m.delivery_id not in staying and m.origin not in members]
    removes = [m for m in commit.removes if m.delivery_id not in members and m.origin not in members]
    alone = [m for archive in leaving for m in orphans(archive, facts) if m.delivery_id not in staying]
    gone = [m for orphan in alone for m in departure(superseded(orphan, Cause.REPLACED), facts)[0]]
    commit = commit._replace(leaving=leaving + gone, removes=removes + gone)
    return _split(commit, members, facts, pipeline) if commit.load and members else commit


def members_by_id(sighting: Sighting, facts: Facts) -> dict[str, Member]:
    """Returns the distinct members of a file that has several, each under the first of its names."""
    found: dict[str, Member] = {}
    for id_, member in zip(facts.member_ids.get(sighting.id, ()), sighting.members or (), strict=False):
        found.setdefault(id_, member)
    return found


def relied_on(commit: Commit, facts: Facts) -> list[str]:
    """Returns the markers that a commit rests on: members, their archives, and files that start alike."""
    leaving = [id_ for marker in commit.leaving for id_ in marker.members]
    own = facts.member_ids.get(commit.sighting.id, ()) if commit.sighting else ()
    alike = [other for id_ in own for other in facts.relatives(id_)]
    return [*own, *alike, *leaving, *(holder for id_ in leaving for holder in facts.holders(id_))]


def with_member_counts(commit: Commit, reports: Mapping[str, "ReadReport"], facts: Facts) -> Commit:
    """Completes the markers of an archive that has been read. `reports` are its members', by id."""
    archive = commit.load
    assert archive
    parts = [
        part._replace(
            rows=max(0, reports[part.delivery_id].rows - part.skipped_rows),
            quarantined_rows=reports[part.delivery_id].quarantined_rows,
            quarantine_path=reports[part.delivery_id].quarantine_path,
            position=part.position or archive.position,
        )
        for part in commit.parts
    ]
    markers = {id_: facts.markers.get(id_) for id_ in archive.members} | {m.delivery_id: m for m in parts}
    own = [m for m in markers.values() if m and m.container == archive.delivery_id]
    rows, quarantined = sum(m.rows for m in own), sum(m.quarantined_rows or 0 for m in own)
    records = sum(report.rows + report.quarantined_rows for report in reports.values())
    counted = archive._replace(
        rows=rows, quarantined_rows=quarantined, skipped_rows=max(0, records - rows - quarantined)
    )
    return commit._replace(load=counted, parts=parts)


def orphans(archive: Marker, facts: Facts) -> list[Marker]:
    """Returns the members of a replaced archive that no other file or archive has brought."""
    members = (facts.markers[id_] for id_ in archive.members if id_ in facts.markers)
    return [
        member
        for member in members
        if member.is_live and not member.names
        if set(facts.holders(member.delivery_id)) <= {archive.delivery_id}
    ]


def _split(commit: Commit, members: Mapping[str, Member], facts: Facts, pipeline: Pipeline) -> Commit:
    """Chooses the members whose rows are written."""
    sighting, archive, earlier = commit.sighting, commit.load, facts.markers.get
    assert sighting and archive
    is_reload, own = facts.reloading == archive.delivery_id, facts.own(sighting)
    restores = is_reload and bool(own and own.is_retracted)
    parts, removes, retracted = [], list(commit.removes), []
    for id_, member in members.items():
        marker = earlier(id_)
        # An archive that was split before `replace_by` was set comes back with its members.
        comes_back = marker and marker.cause is Cause.OUTDATED and pipeline.replace_by
        if marker is None or comes_back or facts.longest(marker).cause is Cause.REPLACED:
            parts.append(_new_marker(id_, member, archive, marker))
        elif marker.is_retracted and restores:
            parts.append(_new_marker(id_, member, archive, marker)._replace(container=marker.container))
        elif marker.is_retracted:
            retracted += [member.name] if marker.rows else []
        elif marker.is_lost or (marker.is_live and is_reload):
            parts.append(marker._replace(in_table=True, row_values=archive.row_values))
            removes += [] if pipeline.by_key else [marker]
    findings = [_passed_over(sighting, retracted)] if retracted and not own else []
    load = archive._replace(members=tuple(members), skipped_rows=0)
    return commit._replace(load=load, parts=parts, removes=removes, findings=[*commit.findings, *findings])


def _new_marker(id_: str, member: Member, archive: Marker, earlier: Marker | None) -> Marker:
    return archive._replace(
        delivery_id=id_,
        content_hash=earlier.content_hash if earlier else member.content_hash,
        path=f"{archive.path.rstrip('/')}/{member.name}",
        dated_path=archive.dated_path or archive.path,
        size=member.size,
        fingerprint=(earlier and earlier.fingerprint) or member.fingerprint,
        container=archive.delivery_id,
        members=(),
        skipped_rows=0,
        load_order=0,
        range_claim=None,
    )


def _passed_over(sighting: Sighting, names: list[str]) -> Finding:
    more = f" and {len(names) - 1:,} more" if names[1:] else ""
    cause = (
        f"its member {names[0]}{more} stays out, because that content was retracted. "
        "To have it back, `reload` the delivery that was retracted"
    )
    return Finding.warning("member_retracted", sighting.path, cause)
