"""Finds the table that a name means in Postgres."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from filedge_dagster.core.errors import Unavailable
from filedge_dagster.destinations.names import MARKER_TABLE, fold, literal, quote, split_name
from filedge_dagster.destinations.postgres.session import PostgresSession

_MAX_BYTES = 63


class TableLocation(NamedTuple):
    schema: str
    table: str
    marker_schema: str

    @property
    def key(self) -> str:
        return f"{self.schema}.{self.table}"


def shortened(name: str) -> str:
    """Shortens a long name and adds its hash, so that Postgres does not cut two names to the same one."""
    encoded = name.encode()
    if len(encoded) <= _MAX_BYTES:
        return name
    return f"{encoded[: _MAX_BYTES - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"


def locate(session: PostgresSession, name: str) -> TableLocation:
    """Finds the table as typed, or else in lower case, or else in any case.

    Markers count as a sign of a table, so that one that was dropped comes back under the same name. They
    are found in any schema, so that a change of the search path loads nothing twice.
    """
    schema, table = split_name(name)
    search_path: list[str] = session.query("SELECT CAST(current_schemas(false) AS text[])")[0][0]
    if not search_path:
        detail = "no schema of the search_path exists and may be used"
        raise Unavailable("destination_unavailable", f"{session.where}: {detail}")
    folded = ", ".join(literal(fold(spelling)) for spelling in [*_spellings(table), MARKER_TABLE])
    known = session.query(f"""
        SELECT nspname, relname, has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        FROM pg_catalog.pg_namespace n LEFT JOIN pg_catalog.pg_class c
        ON relnamespace = n.oid AND lower(relname COLLATE "C") IN ({folded}) ORDER BY 1, 2""")
    all_schemas, existing = [row[0] for row in known], [row[:2] for row in known]
    schemas = _spellings(schema, all_schemas) if schema else search_path
    on_path = [found for found in search_path if (found, MARKER_TABLE) in existing]
    elsewhere = [found for found, relation, readable in known if relation == MARKER_TABLE and readable]
    marked: dict[str, str] = {}
    for home in dict.fromkeys([*on_path[:1], *elsewhere]):
        marked = dict.fromkeys(_marked_tables(session, home), home) | marked
    names = [row[1] or "" for row in known] + [key.partition(".")[2] for key in marked]
    places = [
        TableLocation(s, t, marked.get(f"{s}.{t}", [*on_path, *search_path][0]))
        for t in _spellings(table, names)
        for s in schemas
    ]
    found = [place for place in places if place[:2] in existing]
    found += [place for place in places if place.key in marked]
    return [*found, *(place for place in places if place.schema in all_schemas), *places][0]


def _marked_tables(session: PostgresSession, schema: str) -> list[str]:
    """The keys in a schema's marker table, each found with one step through its index."""
    lowest = f"SELECT min(table_name) FROM {quote(schema, MARKER_TABLE)}"
    rows = session.query(f"""
        WITH RECURSIVE found (name) AS (
            {lowest} UNION ALL SELECT ({lowest} WHERE table_name > name) FROM found WHERE name IS NOT NULL
        ) SELECT name FROM found WHERE name IS NOT NULL""")
    return [row[0] for row in rows]


def _spellings(name: str, known: Iterable[str] = ()) -> list[str]:
    others = [other for other in known if fold(other) == fold(name)]
    return list(dict.fromkeys([shortened(name), shortened(fold(name)), *others]))
