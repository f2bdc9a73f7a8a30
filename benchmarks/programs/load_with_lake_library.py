"""The floor for a lake: Arrow's reader and one append by the format's library, with no checking or audit."""

import json
import sys
from pathlib import Path

import pyarrow as pa

kind, folder, pattern, types = *sys.argv[1:4], json.loads(sys.argv[4])
ALIASES = {
    "bigint": "int64",
    "varchar": "string",
    "boolean": "bool",
    "date": "date32",
    "timestamp": "timestamp[us]",
}
schema = pa.schema({name: pa.type_for_alias(ALIASES.get(sql, sql)) for name, sql in types.items()})
paths = sorted(Path(folder).glob(pattern))

if pattern.endswith("csv"):
    from pyarrow import csv

    options = csv.ConvertOptions(column_types=schema, strings_can_be_null=True)
    rows = pa.concat_tables(csv.read_csv(path, convert_options=options) for path in paths)
else:
    from pyarrow import json as ndjson

    # Arrow's JSON reader has no dates, so they are read as timestamps.
    parsed = pa.schema(f.with_type(pa.timestamp("s")) if f.type == pa.date32() else f for f in schema)
    options = ndjson.ParseOptions(explicit_schema=parsed)
    rows = pa.concat_tables(ndjson.read_json(path, parse_options=options) for path in paths)
    rows = rows.combine_chunks().cast(schema)

if kind == "delta":
    from deltalake import write_deltalake

    write_deltalake("lake/orders", rows)
else:
    from pyiceberg.catalog import load_catalog

    catalog = load_catalog("default", uri="sqlite:///catalog.db", warehouse=f"file://{Path.cwd()}/lake")
    catalog.create_namespace("raw")
    catalog.create_table("raw.orders", schema).append(rows)
