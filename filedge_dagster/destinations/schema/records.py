"""Column records: the Arrow type of each column that deliveries fill, by `TableBackend.column_key`.

They tell a column that the user added, which is left alone, from one that the data has lost.
"""

import pyarrow as pa

from filedge_dagster.destinations.contract import HASH_COLUMN, TIME_COLUMN
from filedge_dagster.destinations.schema.backend import TableBackend
from filedge_dagster.destinations.schema.columns import ExistingColumn

NO_TYPE_YET = "null"
"""The recorded type of a column that was made before any value came."""
UNKNOWN = ""
"""The recorded type of a column that held values before the records began."""


def infer_records(db: TableBackend, existing: list[ExistingColumn]) -> dict[str, str]:
    """Infers the records of a table that has none from the rows that deliveries brought."""
    types = {HASH_COLUMN: UNKNOWN}
    columns = {db.column_key(column.name): column for column in existing}
    if HASH_COLUMN not in columns or not db.has_values(columns[HASH_COLUMN].name):
        return types
    text = db.storage(pa.field("", pa.null())).type
    for key, column in columns.items():
        if column.generated or key in (HASH_COLUMN, TIME_COLUMN):
            continue
        if db.has_values(column.name, only_loaded=True):
            types[key] = UNKNOWN
        elif column.type == text or column.type.upper().startswith("TIMESTAMP"):
            types[key] = NO_TYPE_YET
    return types
