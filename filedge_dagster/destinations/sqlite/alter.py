"""Changes a column's type or lets it hold NULL, for which SQLite has no statement.

The column's definition is edited in place, so it keeps its position, its constraints and the views on it.
"""

import re

from filedge_dagster.destinations.names import fold, literal, quote
from filedge_dagster.destinations.schema.columns import cannot_alter
from filedge_dagster.destinations.sql.database import SqlDatabase

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^]]*]"""
_TOKEN = re.compile(rf"--[^\n]*|/\*.*?\*/|\s+|({_QUOTED}|\w+|.)", re.DOTALL)


def redefine_column(db: SqlDatabase, name: str, column_type: str | None) -> None:
    """Gives a column a wider type and converts its values. With no type, drops its NOT NULL."""
    ours = f"tbl_name = {literal(db.table)} COLLATE NOCASE"
    ((definition,),) = db.query(f"SELECT sql FROM sqlite_master WHERE type = 'table' AND {ours}")
    columns = f"SELECT cid, type, pk FROM pragma_table_info({literal(db.table)}, 'main')"
    ((place, old_type, is_key),) = db.query(f"{columns} WHERE name = {literal(name)}")
    tokens = _column_tokens(definition, place)[1:]
    old = _find(tokens, old_type if column_type else "NOT NULL")
    if is_key or old is None:
        raise cannot_alter(name)("it is in the primary key, or SQLite cannot redefine it in place")
    edited = definition[: old[0]] + (column_type or "") + definition[old[1] :]
    # Triggers must not take the conversion for a change of the rows.
    triggers = db.query(f"SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND {ours}")
    for trigger, _ in triggers:
        db.execute(f"DROP TRIGGER {quote(trigger)}")
    ((version,),) = db.query("PRAGMA schema_version")
    db.execute("PRAGMA writable_schema = ON")
    try:
        db.execute(f"UPDATE sqlite_master SET sql = {literal(edited)} WHERE type = 'table' AND {ours}")
        db.execute(f"PRAGMA schema_version = {version + 1}")
    finally:
        db.execute("PRAGMA writable_schema = RESET")
    if column_type:
        db.execute(f"UPDATE OR ABORT {db.target} SET {quote(name)} = {db.cast(quote(name), column_type)}")
    for _, statement in triggers:
        db.execute(statement)


def _column_tokens(definition: str, place: int) -> list[re.Match[str]]:
    """Returns the words and signs that define the column at this place of a CREATE TABLE statement."""
    found, depth, commas = [], 0, 0
    for token in _TOKEN.finditer(definition):
        depth -= token[1] == ")"
        if depth == 1 and token[1] == ",":
            commas += 1
        elif depth and commas == place and token[1]:
            found.append(token)
        depth += token[1] == "("
    return found


def _find(tokens: list[re.Match[str]], phrase: str) -> tuple[int, int] | None:
    """Returns where a phrase first starts and ends, outside any brackets."""
    wanted = [fold(word) for word in _TOKEN.findall(phrase) if word]
    words = [fold(token[1]) for token in tokens]
    for at in range(len(words)):
        if (
            wanted
            and words[at : at + len(wanted)] == wanted
            and words[:at].count("(") == words[:at].count(")")
        ):
            return tokens[at].start(), tokens[at + len(wanted) - 1].end()
    return None
