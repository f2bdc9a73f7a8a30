"""Writes a run's column types as Rivet does, checks their fingerprint, and describes changes."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.rivet.cells import storage_type
from filedge_dagster.manifests.rivet.layout import CHANGE_COLUMNS, META_COLUMNS
from filedge_dagster.manifests.rivet.model import RivetManifest
from filedge_dagster.manifests.rivet.prefixes import fingerprint

_UNKNOWN_FINGERPRINTS = ("", fingerprint(b""), "xxh3:0000000000000000")
_UNITS = {"s": "Second", "ms": "Millisecond", "us": "Microsecond", "ns": "Nanosecond"}
_SPELLINGS = {
    pa.bool_(): "Boolean",
    pa.int16(): "Int16",
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.uint64(): "UInt64",
    pa.float32(): "Float32",
    pa.float64(): "Float64",
    pa.date32(): "Date32",
    pa.time64("us"): "Time64(Microsecond)",
    pa.string(): "Utf8",
    pa.binary(): "Binary",
}


def spell(data_type: pa.DataType) -> str | None:
    """Returns Rivet's name for a type, or None if it is not known."""
    kind = storage_type(data_type)
    if pa.types.is_decimal(kind):
        return f"Decimal{kind.bit_width}({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        zone = f'Some("{kind.tz}")' if kind.tz else "None"
        return f"Timestamp({_UNITS[kind.unit]}, {zone})"
    if pa.types.is_fixed_size_binary(kind):
        return f"FixedSizeBinary({kind.byte_width})"
    if pa.types.is_list(kind):
        element = _SPELLINGS.get(kind.value_type) if kind.value_field.nullable else None
        return element and f"List(Field {{ data_type: {element}, nullable: true }})"
    return _SPELLINGS.get(kind)


def source_columns(schema: pa.Schema, manifest: RivetManifest) -> list[pa.Field]:
    """The columns that came from the source, in file order."""
    added = META_COLUMNS + CHANGE_COLUMNS if manifest.strategy == "cdc" else META_COLUMNS
    return [field for field in schema if field.name not in added]


def check_fingerprint(schema: pa.Schema, manifest: RivetManifest, location: str) -> Iterator[Finding]:
    declared = manifest.schema_fingerprint
    if declared in _UNKNOWN_FINGERPRINTS:
        return
    fields = sorted(source_columns(schema, manifest), key=lambda field: field.name.encode())
    if ":" in declared and not declared.startswith("xxh3:"):
        cause = f"the schema fingerprint {declared!r:.80} is of an unknown algorithm"
        yield Finding.warning("cannot_verify", location, cause, "schema_fingerprint")
    elif odd := next((field for field in fields if not spell(field.type)), None):
        cause = f"the schema fingerprint's spelling of {odd.type} (column {odd.name!r}) is not known"
        yield Finding.warning("cannot_verify", location, cause, "schema_fingerprint")
    elif (
        actual := fingerprint("".join(f"{f.name}\t{spell(f.type)}\n" for f in fields).encode())
    ) != declared:
        cause = f"the columns of the parts hash to {actual}, but the manifest declares {declared:.80}"
        yield Finding.error("schema_fingerprint_mismatch", location, cause, actual)


def describe(fields: Sequence[pa.Field] | pa.Schema) -> list[tuple[str, str]]:
    """Returns readable names and types. A list's type leaves out the name of its element field."""
    return [(field.name, _type_name(field.type)) for field in fields]


def _type_name(kind: pa.DataType) -> str:
    if isinstance(kind, pa.BaseExtensionType):
        return str(kind.extension_name).removeprefix("arrow.")
    return f"list<{_type_name(kind.value_type)}>" if pa.types.is_list(kind) else str(kind)
