"""Loads a folder into DuckDB, or a lake's format if one is named, with dlt's filesystem source and Parquet
load files.
"""

import json
import os
import sys

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb, read_jsonl

reader, folder, pattern, types = *sys.argv[1:4], json.loads(sys.argv[4])
HINTS = {"varchar": "text", "boolean": "bool"}


@dlt.transformer
def read_json_arrow(items):
    """One Arrow table for each page of files, which spares dlt its row-by-row normalising."""
    import pyarrow as pa
    import pyarrow.json

    aliases = {"bigint": "int64", "varchar": "string", "date": "timestamp[s]", "timestamp": "timestamp[us]"}
    parsed = pa.schema(
        {
            name: pa.type_for_alias(aliases.get(kind, kind.replace("boolean", "bool")))
            for name, kind in types.items()
        }
    )
    # Arrow's JSON reader has no dates, so they are read as timestamps.
    wanted = pa.schema(
        field.with_type(pa.date32()) if types[field.name] == "date" else field for field in parsed
    )
    options = pyarrow.json.ParseOptions(explicit_schema=parsed)
    tables = [
        pyarrow.json.read_json(pa.BufferReader(item.read_bytes()), parse_options=options) for item in items
    ]
    yield pa.concat_tables(tables).cast(wanted).combine_chunks()


files = filesystem(bucket_url=folder, file_glob=pattern)
if reader == "read_csv_duckdb":
    rows = files | read_csv_duckdb(use_pyarrow=True, chunk_size=100_000, header=True, dtype=types)
elif reader == "read_jsonl":
    rows = files | read_jsonl()
    rows.apply_hints(columns={name: {"data_type": HINTS.get(kind, kind)} for name, kind in types.items()})
else:
    rows = files | read_json_arrow

table_format = sys.argv[5] if len(sys.argv) > 5 else None
if table_format:
    destination = dlt.destinations.filesystem(os.path.abspath("lake"))
else:
    destination = dlt.destinations.duckdb("warehouse.duckdb")
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination=destination, dataset_name="landed")
pipeline.run(rows, table_name="orders", loader_file_format="parquet", table_format=table_format)
