"""Finds the table that a name means in Postgres."""

import hashlib
from typing import NamedTuple

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.markers import MARKER_TABLE
from filedge_dagster.destinations.names import fold, literal, quote, split_name
from filedge_dagster.destinations.postgres.session import Session

_MAX_BYTES = 63


class Place(NamedTuple):
    schema: str
    table: str
    marker_schema: str


def shortened(name: str) -> str:
    """Postgres would cut a long name without a word, and two such names could become one."""
    encoded = name.encode()
    if len(encoded) <= _MAX_BYTES:
        return name
    return f"{encoded[: _MAX_BYTES - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"


def locate(session: Session, name: str) -> Place:
    """The table as typed or else in lower case, where Filedge's unquoted name put it.

    Markers count as a sign of a table, so that one that was dropped comes back under the same name.
    """
    schema, table = split_name(name)
    search_path: list[str] = session.query("SELECT CAST(current_schemas(false) AS text[])")[0][0]
    if not search_path:
        detail = "no schema of the search_path exists and may be used"
        raise Unavailable("destination_unavailable", f"{session.where}: {detail}")
    tables = _spellings(table)
    schemas = _spellings(schema) if schema else search_path
    known = session.query(f"""
        SELECT nspname, relname FROM pg_catalog.pg_namespace n LEFT JOIN pg_catalog.pg_class
        ON relnamespace = n.oid AND relname IN ({", ".join(map(literal, [*tables, MARKER_TABLE]))})
        WHERE nspname IN ({", ".join(map(literal, [*schemas, *search_path]))})""")
    markers = next((found for found in search_path if (found, MARKER_TABLE) in known), None)
    places = [Place(s, t, markers or search_path[0]) for t in tables for s in schemas]
    for place in places:
        if place[:2] in known:
            return place
    for place in places if markers else []:
        ours = f"{quote(place.marker_schema, MARKER_TABLE)} WHERE table_name = {literal(table_key(place))}"
        if session.query(f"SELECT 1 FROM {ours} LIMIT 1"):
            return place
    return next((place for place in places if place.schema in dict(known)), places[0])


def table_key(place: Place) -> str:
    return f"{place.schema}.{place.table}"


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([shortened(name), shortened(fold(name))]))
