"""Writes Avro and ORC files."""

import io

import fastavro
from pyarrow import orc


def avro_file(types, records, **options):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    fastavro.writer(
        out := io.BytesIO(), {"type": "record", "name": "Row", "fields": fields}, records, **options
    )
    return out.getvalue()


def orc_file(table, **options):
    orc.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()
