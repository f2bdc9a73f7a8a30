"""Works out which delivery a file is: its payload, together with the values that its path gives."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from filedge_dagster.audit.records import Sighting
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.config.entries import Entry, Pipeline
from filedge_dagster.core.markers import Marker

Values = dict[str, str]
"""Values as text, by column."""


class Content(NamedTuple):
    """A landed file, or a member of one."""

    path: str
    content_hash: str
    payload_hash: str
    values: Values | None


def path_values(entry: Entry, paths: Iterable[str]) -> dict[str, Values]:
    """Returns the values of the `from: path` columns, for each path that gives any."""
    if not (isinstance(entry, Pipeline) and entry.columns_from("path")):
        return {}
    from filedge_dagster import readers

    distinct = list(dict.fromkeys(paths))
    found = zip(distinct, readers.path_values(entry, distinct), strict=True)
    return {path: values for path, values in found if isinstance(values, dict) and values}


def identify(entry: Entry, session: AuditSession, sightings: Sequence[Sighting]) -> list[str]:
    """Gives each sighting the values from its path, and returns the id of its delivery."""
    values = path_values(entry, (sighting.path for sighting in sightings))
    for sighting in sightings:
        sighting.path_values = values.get(sighting.path)
    contents = [Content(s.path, s.content_hash, s.payload_hash, s.path_values) for s in sightings]
    return delivery_ids(entry, session, contents)


def delivery_ids(entry: Entry, session: AuditSession, contents: Sequence[Content]) -> list[str]:
    """Returns the id of each content: that of a marker that stands for it, or else a new one.

    A marker may have another id than it would get today. Filedge and format 1 went by the hash of the landed
    bytes, and the config may have had other columns from the path.
    """
    ids = [_new_id(content) for content in contents]
    payloads = {content.payload_hash for content in contents}
    other_ids = {
        h for c, id_ in zip(contents, ids, strict=True) for h in (c.content_hash, c.payload_hash) if h != id_
    }
    others = session.markers.get(other_ids) | session.markers.with_payloads(payloads)
    if not others:
        return ids
    taken = session.markers.get(ids)
    candidates = defaultdict(list)
    for marker in others.values():
        candidates[marker.payload_hash].append(marker)
    for content in contents:
        # A marker from before fingerprints is known by its landed file, which tells its payload.
        if (old := others.get(content.content_hash)) and old.payload_hash != content.payload_hash:
            candidates[content.payload_hash].append(old)
    unknown = {
        place: candidates[content.payload_hash]
        for place, content in enumerate(contents)
        if ids[place] not in taken or content.content_hash in others
    }
    paths = {m.delivery_id: (m.path, *m.names) for markers in unknown.values() for m in markers}
    today = path_values(entry, (path for own in paths.values() for path in own))
    for place, markers in unknown.items():
        content = contents[place]
        if alike := [marker for marker in markers if _stands_for(marker, content, today)]:
            best = max(alike, key=lambda m: (content.path in m.names, m.delivery_id == content.content_hash))
            ids[place] = best.delivery_id
    return ids


def _new_id(content: Content) -> str:
    if not content.values:
        return content.payload_hash
    spelt = json.dumps([content.payload_hash, content.values], sort_keys=True)
    return hashlib.sha256(spelt.encode()).hexdigest()


def _stands_for(marker: Marker, content: Content, today: Mapping[str, Values]) -> bool:
    """Whether a marker with this payload is this very delivery. `today` has the values of its paths."""
    values = today.get(marker.path)
    if values == content.values:
        return True
    # Under an earlier config it took in copies that would now be deliveries of their own.
    is_from_earlier_config = values != marker.row_values
    return is_from_earlier_config and any(today.get(name) == content.values for name in marker.names)
