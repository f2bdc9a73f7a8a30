"""Orders text sequences that are numbers or log positions, where byte order would put 9 after 10."""

import re
from typing import NamedTuple

import pyarrow as pa

from filedge_dagster.core.errors import BadInput
from filedge_dagster.destinations.names import PREFIX, quote
from filedge_dagster.destinations.schema.columns import definitions
from filedge_dagster.destinations.sql.cdc.columns import ChangeColumns

_TEXTS, _PARSED, _POSITIONS = f"{PREFIX}texts", f"{PREFIX}parsed", f"{PREFIX}positions"
_ORDER = f"{PREFIX}position"
_PAGE = 200_000
_INTEGER = re.compile(r"[+-]?[0-9]{1,80}")
_PERIOD = re.compile(r"([0-9]{1,2})[-/]((?:19|20)[0-9]{2})")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(
    rf"(?i)(?:(?:(?:[0-9]{{1,2}}|{_MONTH})[-./, ]+){{2}}|{_MONTH}[-./ ])(?:19|20)[0-9]{{2}}(?![0-9])"
)
"""The start of a date such as 25/03/2026, whose bytes are not in the order of time."""
_MASKED_YEAR_LAST = re.compile(r"(?:\w{1,9}[-./, ]+){1,2}0000(?:[ T,]|$)")
_LSN = re.compile(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")
# Counters after an optional name: binlog.000009:123, a server's id with :23, 12:345, v9. Never a date.
_LOG = re.compile(r"(|.*?[A-Za-z_][.-]?|[0-9a-f-]{36}:)([0-9]{1,80}(?:(?::[0-9]{1,80}){0,3}|/[0-9]{1,80}))")


class SequencePosition(NamedTuple):
    """A parsed sequence. Only positions of the same form can be compared."""

    form: str | None
    """None for zero, which comes before a position of any form."""
    order: str
    """Text whose byte order is the order of the positions."""


def parse(text: str) -> SequencePosition | None:
    """Parses a whole number, a month such as 9/2026, a Postgres LSN or a position in a named log."""
    if _INTEGER.fullmatch(text):
        number = int(text)
        order = f"-{10**80 + number:080d}" if number < 0 else _sortable(number)
        return SequencePosition("number" if number else None, order)
    if found := _PERIOD.fullmatch(text):
        return SequencePosition("period", f"{found[2]}{found[1]:0>2}")
    if found := _LSN.fullmatch(text):
        return SequencePosition("lsn", _sortable(int(found[1], 16)) + _sortable(int(found[2], 16)))
    if len(text) < 500 and (found := _LOG.fullmatch(text)):
        numbers = [_sortable(int(part)) for part in re.split("[:/]", found[2])]
        return SequencePosition(f"log {len(numbers)} {found[1]}", "".join(numbers))
    return None


def _sortable(number: int) -> str:
    return f"{len(str(number)):02d}{number}"


def sort_key(by: ChangeColumns, staged: str) -> str:
    """SQL that orders the rows `s` of one key in `staged`. It may add a column to that table."""
    db, sequence = by.db, by.value(by.sequence, "s")
    text = db.column(_ORDER, pa.string())
    if not by.stores_sequence or by.sequence.storage != text.storage or _is_uniform(by, staged):
        return sequence
    _parse_all(by, staged)
    parsed, positions, name = db.temporary(_PARSED), db.temporary(_POSITIONS), quote(by.sequence.name)
    db.execute(f"""
        CREATE TEMPORARY TABLE {_POSITIONS} AS
        SELECT {", ".join(f"{by.value(k, 's')} AS {quote(k.name)}" for k in by.keys)},
            count(p.place) = count(*) AND count(DISTINCT p.form) < 2 AS {_ORDER}_known,
            min(length(p.text)) = max(length(p.text))
            AND count(DISTINCT CASE WHEN p.form = 'date' THEN p.text END) < 2 AS {_ORDER}_even
        FROM {staged} s JOIN {parsed} p ON p.text = s.{name} GROUP BY {by.key_values("s")}""")
    if db.query(f"SELECT 1 FROM {positions} WHERE NOT {_ORDER}_known AND NOT {_ORDER}_even LIMIT 1"):
        raise BadInput(
            "ambiguous_sequence",
            f"column {by.sequence.field!r}: one key has sequences that are dates with the year last, or "
            "that differ in length and are not numbers or log positions of one form, so their order is "
            "unknown. Give the `sequence_by` column another type, such as timestamp or decimal, or name "
            "another column",
        )
    db.execute(f"ALTER TABLE {staged} ADD COLUMN {text.definition}")
    db.execute(f"UPDATE {staged} AS s SET {_ORDER} = p.place FROM {parsed} p WHERE p.text = s.{name}")
    unknown = f"SELECT {by.key_list('k')} FROM {positions} k WHERE NOT {_ORDER}_known"
    db.execute(f"UPDATE {staged} AS s SET {_ORDER} = {name} WHERE ({by.key_list('s')}) IN ({unknown})")
    for table in (parsed, positions):
        db.execute(f"DROP TABLE {table}")
    return by.value(text, "s")


def _is_uniform(by: ChangeColumns, staged: str) -> bool:
    """Whether all sequences have one length and their separators in the same places, so bytes order them."""
    name = quote(by.sequence.name)
    pattern = name
    for digit in "123456789ABCDEFabcdef":
        pattern = f"replace({pattern}, '{digit}', '0')"
    found = by.db.query(f"SELECT DISTINCT {pattern} FROM {staged} WHERE {name} IS NOT NULL LIMIT 2")
    return len(found) < 2 and not any(
        mask.startswith("-") or _MASKED_YEAR_LAST.match(mask) for (mask,) in found
    )


def _form_and_order(text: str) -> tuple[str | None, str | None]:
    return ("date", None) if _YEAR_LAST.match(text) else parse(text) or (None, None)


def _parse_all(by: ChangeColumns, staged: str) -> None:
    """Fills a temporary table with each distinct sequence, its form and its position, a page at a time."""
    db, name = by.db, quote(by.sequence.name)
    columns = [db.column(column, pa.string()) for column in ("text", "form", "place")]
    db.execute(f"""
        CREATE TEMPORARY TABLE {_TEXTS} AS SELECT row_number() OVER () AS n, v
        FROM (SELECT DISTINCT {name} AS v FROM {staged} WHERE {name} IS NOT NULL) d""")
    db.execute(f"CREATE TEMPORARY TABLE {_PARSED} ({definitions(columns)})")
    start, texts = 0, db.temporary(_TEXTS)
    while page := db.query(f"SELECT v FROM {texts} WHERE n > {start} AND n <= {start + _PAGE}"):
        values = zip(*((text, *_form_and_order(text)) for (text,) in page), strict=True)
        rows = pa.table([pa.array(column, pa.string()) for column in values], [c.field for c in columns])
        db.insert(db.temporary(_PARSED), columns, [rows], {})
        start += _PAGE
    db.execute(f"DROP TABLE {texts}")
    db.analyze(db.temporary(_PARSED))
