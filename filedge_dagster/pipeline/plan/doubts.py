"""Words each refusal that follows from what the table holds: its cause, and the ways out."""

import re
from collections import defaultdict
from collections.abc import Sequence

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.markers import Marker
from filedge_dagster.pipeline.plan.actions import Refusal
from filedge_dagster.pipeline.plan.facts import Facts

DOUBTS = frozenset(
    {
        "ambiguous_order",
        "conflicting_growth",
        "delivery_in_parts",
        "keys_undeclared",
        "name_reused",
        "overlapping_file",
        "range_overlap",
        "row_count_unexpected",
    }
)
"""The codes of the planner's refusals that `requeue --accept` passes."""
_ACCEPT = "To load it as it is, run `requeue --accept` on it"
_PART = re.compile(
    r"(?:(?<!\d)\d{4}_(?=part_))?(?<![a-z])part[-_. =]?(?:[mr]-)?\d+(?:[-_ ]?of[-_ ]?\d+)?"
    r"|(?<!\d)\d{1,5}[-_ ]?of[-_ ]?\d{1,5}(?!\d)",
    re.IGNORECASE | re.ASCII,
)
"""A part number, as Spark, Hadoop, Redshift and people write it."""


def name_reused(sighting: Sighting, earlier: Marker, pipeline: Pipeline) -> Refusal:
    cause = f"other bytes were loaded under this name ({earlier.content_hash})"
    if pipeline.on_reused_name == "fail":
        way_out = "on_reused_name is fail, so land the file under another name"
    else:
        way_out = (
            "Set `on_reused_name: replace` if a file that is sent again corrects the earlier one, "
            "or `on_reused_name: append` if it brings new rows"
        )
    return _refusal(sighting, "name_reused", f"{cause}. {way_out}", earlier)


def unproven_start(sighting: Sighting, loaded: Marker) -> Refusal:
    cause = (
        f"it is shorter than the file that was loaded under this name ({loaded.content_hash}), and has the "
        "same first lines, so it may be an upload that has not finished. Wait for the whole file"
    )
    return _refusal(sighting, "name_reused", f"{cause}. {_ACCEPT}", loaded)


def partial_upload(sighting: Sighting, loaded: Marker) -> list[Finding]:
    if 0 in (sighting.provenance.record_count, sighting.provenance.output_rows) or not loaded.is_live:
        return []
    cause = (
        f"it is only the start of the file that was loaded under this name, whose {loaded.rows:,} rows stay. "
        "If it is a correction and not an unfinished upload, set `on_reused_name: replace`"
    )
    return [Finding.warning("partial_upload", sighting.path, cause)]


def conflicting_growth(sighting: Sighting, shared: Marker, other: Marker) -> Refusal:
    cause = (
        f"this file and {other.path} both extend the same earlier file, so loading it would duplicate "
        f"{shared.rows:,} rows. Run `filedge-dagster retract` on the wrong one"
    )
    return _refusal(sighting, "conflicting_growth", cause, other)


def grown_after_retraction(sighting: Sighting, retracted: Marker) -> Refusal:
    cause = (
        f"it extends a retracted file ({retracted.content_hash}) that had quarantined rows, so its new rows "
        "cannot be told from the retracted ones. Land the new rows under another name"
    )
    return _refusal(sighting, "conflicting_growth", cause, retracted)


def starts_with_live_file(sighting: Sighting, shorter: Marker) -> Refusal:
    cause = (
        f"it starts with all the lines of {shorter.path}, "
        f"so loading it would duplicate {shorter.rows:,} rows. "
        "If each file repeats the ones before, set `write_mode: truncate`. "
        f"Otherwise `retract` {_landed(shorter)}"
    )
    return _refusal(sighting, "overlapping_file", cause, shorter)


def member_overlaps(sighting: Sighting, member: Marker, other: Marker, *, is_start: bool) -> Refusal:
    relation = "is the start of" if is_start else "starts with the lines of"
    return _would_duplicate(sighting, member, other, f"{member.path} {relation}", "delivery")


def repeats_rows(sighting: Sighting, own: Marker, other: Marker) -> Refusal:
    subject = own.path if own.container else "it"
    relation = "is the start of" if own.rows < other.rows else "starts with the rows of"
    return _would_duplicate(sighting, own, other, f"by a sample of its rows, {subject} {relation}", "file")


def _would_duplicate(sighting: Sighting, own: Marker, other: Marker, opening: str, noun: str) -> Refusal:
    """Refuses content that overlaps `other`. The message starts with `opening` and that one's path."""
    is_inside = other.container == sighting.delivery_id
    way_out = "choose one with `members`" if is_inside else f"`retract` {_landed(other)}"
    cause = (
        f"{opening} {other.path}, so loading it would duplicate {min(own.rows, other.rows):,} rows. "
        f"If each {noun} repeats the ones before, set `write_mode: truncate`. Otherwise {way_out}. {_ACCEPT}"
    )
    return _refusal(sighting, "overlapping_file", cause, other)


def _landed(marker: Marker) -> str:
    """Returns the path of the file that brought some content, which for a member is its archive's."""
    return (marker.container and marker.dated_path) or marker.path


def start_of_live_file(sighting: Sighting, longer: Marker, *, proven: bool) -> Refusal:
    shared = "all the lines" if proven else "at least 80%, and perhaps all,"
    cause = f"{longer.path} is loaded, and starts with {shared} of this file. Remove or `retract` this file"
    return _refusal(sighting, "overlapping_file", f"{cause}. {_ACCEPT}", longer)


def origin_not_loaded(sighting: Sighting, origin: str) -> Refusal:
    cause = (
        f"its rows were mended from a file that has failed ({origin[:12]}). They load once that file does. "
        "If it is sent again with those rows mended, remove this one"
    )
    return Refusal(sighting, Finding.error("origin_not_loaded", sighting.path, cause), origin)


def ambiguous_order(sightings: Sequence[Sighting], way_out: str) -> list[Refusal]:
    refusals = []
    for sighting in sightings:
        others = [other.path for other in sightings[:4] if other is not sighting]
        cause = (
            f"it landed with {', '.join(others[:3])}, and which is the newest depends on whether the dates "
            f"in their names put the day or the month first. {way_out}. For a lasting fix, "
            "have the names start with the year, or add sidecars with an eventTime"
        )
        refusals.append(Refusal(sighting, Finding.error("ambiguous_order", sighting.path, cause)))
    return refusals


def deliveries_in_parts(
    arrivals: Sequence[Sighting], live: Sequence[Marker], facts: Facts
) -> dict[int, Refusal]:
    """Refuses, by sighting id, the files that would replace one whose path differs only in a part number."""
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    values = [sighting.path_values for sighting in arrivals[:1]]
    files = (*arrivals, *(s for s, _ in facts.failed if not facts.scopes or s.path_values in values))
    for path in (*(file.path for file in files), *(marker.path for marker in live)):
        if (whole := _PART.sub("\0", path)) != path:
            paths[whole][path] = None
    refusals = {}
    for sighting in arrivals if paths else ():
        siblings = (path for path in paths.get(_PART.sub("\0", sighting.path), ()) if path != sighting.path)
        own = facts.own(sighting)
        has_had_turn = own and (own.is_live or sighting.path in own.names)
        if (sibling := next(siblings, None)) and not has_had_turn and not facts.is_accepted(sighting):
            cause = (
                f"it and {sibling} look like parts of one delivery, and one would replace the other. Give "
                "each delivery a folder, and set `delivery: folder` with a `ready_file` such as _SUCCESS"
            )
            finding = Finding.error("delivery_in_parts", sighting.path, f"{cause}. {_ACCEPT}")
            refusals[sighting.id] = Refusal(sighting, finding)
    return refusals


def _refusal(sighting: Sighting, code: str, message: str, blocker: Marker) -> Refusal:
    return Refusal(sighting, Finding.error(code, sighting.path, message), blocker.delivery_id)
