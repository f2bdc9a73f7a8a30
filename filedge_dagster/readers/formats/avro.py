"""Reads an Avro container file, block by block, as Arrow tables with the types of its schema."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO, cast

import fastavro
import pyarrow as pa

from filedge_dagster.core.batch_columns import JSON_TEXT
from filedge_dagster.core.errors import import_extra
from filedge_dagster.readers.formats.payload import PeekableStream, binary_payload, check_growth
from filedge_dagster.readers.formats.typed_tables import ROW_BYTES, cell_blocks, check_shape, damage_of
from filedge_dagster.readers.scan import CellBlock, FileScan
from filedge_dagster.readers.types import json_values

_BATCH_BYTES = 4 << 20
_BATCH_CELLS = 200_000
_CODEC_MODULES = {"snappy": "cramjam", "zstandard": "backports.zstd"}
_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
}
_LOGICAL = {("int", "date"): pa.date32(), ("int", "time-millis"): pa.time32("ms")}
_LOGICAL["long", "time-micros"] = pa.time64("us")
for _name, _unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns")):
    _LOGICAL["long", f"timestamp-{_name}"] = pa.timestamp(_unit, "UTC")
    _LOGICAL["long", f"local-timestamp-{_name}"] = pa.timestamp(_unit)


class _NoArrowType(Exception):
    """A type is a union of several, or contains itself."""


def read(stream: PeekableStream, scan: FileScan) -> Iterator[CellBlock]:
    return cell_blocks(tables(stream, scan), scan)


def tables(content: PeekableStream, scan: FileScan) -> Iterator[pa.Table]:
    """Yields an empty table with the file's schema, and then its rows. Yields nothing for a blank file."""
    with binary_payload(content, scan) as stream:
        if stream is None:
            return
        size = stream.size()
        with damage_of(stream, scan, "Avro"):
            if stream.peek(4) != b"Obj\x01":
                raise ValueError("it does not start as a container file does")
            file: Any = fastavro.block_reader(cast(BinaryIO, stream))
            if module := _CODEC_MODULES.get(file.codec):
                import_extra(module, "avro")
            top = json.loads(file.metadata["avro.schema"])
            if not isinstance(top, dict) or top["type"] != "record":
                raise scan.refuse("wrong_format", "its schema is not a record, so it has no columns")
            columns = _SchemaMapper().columns(top)
            schema = pa.schema(field for field, _ in columns)
            check_shape(schema, scan)
            yield schema.empty_table()
            most, unpacked = max(1, _BATCH_CELLS // max(1, len(schema))), 0
            held: list[Any] = []
            start = 0
            for block in file:
                unpacked += max(block.bytes_.getbuffer().nbytes, ROW_BYTES * block.num_records)
                check_growth(scan, size, unpacked)
                records = iter(block)
                while part := list(islice(records, most)):
                    held += part
                    if len(held) >= most or unpacked - start > _BATCH_BYTES:
                        yield _table(held, columns, schema)
                        held, start = [], unpacked
                if block.bytes_.read(1):
                    raise ValueError("a block holds more than the records that it counts")
            yield _table(held, columns, schema)


Column = tuple[pa.Field, Callable[[Any], str] | None]
"""A field, and the function that makes text of its values if Arrow cannot take them as they are."""


def _table(records: list[Any], columns: list[Column], schema: pa.Schema) -> pa.Table:
    arrays = []
    for field, to_text in columns:
        name = field.name
        values = [record[name] for record in records]
        if to_text:
            values = [None if value is None else to_text(value) for value in values]
        arrays.append(pa.array(values, field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def _plain_text(value: Any) -> str:
    text = value if type(value) is str else json_values.dump(value)
    return str(json.loads(text)) if text is not value and text.startswith('"') else text


class _SchemaMapper:
    """Maps the types of one Avro schema to Arrow's."""

    def __init__(self) -> None:
        self._named: dict[str, pa.DataType] = {}

    def columns(self, top: dict[str, Any]) -> list[Column]:
        """Returns the columns. One that no Arrow type fits is JSON, or text if it has no nested value."""
        columns: list[Column] = []
        for field in top["fields"]:
            name, kind = field["name"], field["type"]
            try:
                columns.append((pa.field(name, self._type(kind)), None))
            except _NoArrowType:
                choices = kind if isinstance(kind, list) else [kind]
                if all(str(each["type"] if isinstance(each, dict) else each) in _PLAIN for each in choices):
                    columns.append((pa.field(name, pa.string()), _plain_text))
                else:
                    columns.append((pa.field(name, pa.string(), metadata=JSON_TEXT), json_values.dump))
        return columns

    def _type(self, kind: Any) -> pa.DataType:
        if isinstance(kind, list):
            choices = [each for each in kind if each != "null"]
            if len(choices) > 1:
                raise _NoArrowType
            return self._type(choices[0]) if choices else pa.null()
        if isinstance(kind, str):
            found = _PLAIN.get(kind, self._named.get(kind.rpartition(".")[2]))
            if found is None:
                raise _NoArrowType
            return found
        name = kind.get("name", "").rpartition(".")[2]
        is_ambiguous = self._named.pop(name, None) is not None
        found = self._complex_type(kind)
        if name and not is_ambiguous:
            self._named[name] = found
        return found

    def _complex_type(self, kind: dict[str, Any]) -> pa.DataType:
        base, logical = kind["type"], kind.get("logicalType", "")
        if base == "record":
            return pa.struct([(field["name"], self._type(field["type"])) for field in kind["fields"]])
        if base == "array":
            return pa.list_(self._type(kind["items"]))
        if base == "map":
            return pa.map_(pa.string(), self._type(kind["values"]))
        if logical == "uuid" or (logical == "decimal" and kind["precision"] > 38):
            raise _NoArrowType
        if logical == "decimal" and base in ("bytes", "fixed"):
            return pa.decimal128(kind["precision"], kind.get("scale", 0))
        return _LOGICAL.get((base, logical)) or self._type(base)
