"""Makes and applies batches of changes by key."""

import pyarrow as pa

from filedge_dagster.destinations.contract import DELETE_COLUMN, ChangeKeys
from tests.destinations.support import NOW, committing, hashed

SCHEMA = pa.schema({"id": pa.int64(), "seq": pa.int64(), "v": pa.string()})


BY = ChangeKeys(("id",), "seq")


def delivery(content_hash, *rows, schema=SCHEMA):
    """Each row ends with its value, which is None for a delete."""
    table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    return hashed(table, content_hash).append_column(DELETE_COLUMN, table["v"].is_null())


def apply(table, *batches, by=BY, schema=SCHEMA):
    with committing(table) as staging:
        staging.stage(schema, iter(batches), NOW, by)


def rows(destination):
    return destination.rows("id", "v", "_source_file_hash")


TEXT_SEQUENCE = SCHEMA.set(1, pa.field("seq", pa.string()))


def load(destination, *batches, name="items", **options):
    with destination.open(name) as table:
        apply(table, *batches, **options)
