"""Rivet's column checksums, recomputed over the parts of one run."""

from collections.abc import Iterator

import pyarrow as pa

from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.rivet import cells, xxh3
from filedge_dagster.manifests.rivet.model import RivetManifest
from filedge_dagster.manifests.rivet.schemas import source_columns

MISMATCH = "column_checksum_mismatch"
SUM_RENDER = "xxh3-64-sum-v2"
_NUMBER_TYPES = (pa.int16(), pa.int32(), pa.int64(), pa.uint64(), pa.float32(), pa.float64())
_PLAIN_TYPES = frozenset({*_NUMBER_TYPES, pa.date32(), pa.time64("us")})
_ELEMENT_TAGS = {
    pa.bool_(): 1,
    pa.int16(): 2,
    pa.int32(): 3,
    pa.int64(): 4,
    pa.float32(): 5,
    pa.float64(): 6,
    pa.string(): 7,
}


def cell_bytes(column: pa.Array) -> pa.Array | None:
    """The bytes that are hashed for each cell; None for a type that Rivet does not hash."""
    kind = column.type
    if pa.types.is_boolean(kind):
        return column.cast(pa.uint8()).view(pa.binary(1))
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return column.cast(cells.BYTES)
    if (
        kind in _PLAIN_TYPES
        or pa.types.is_decimal128(kind)
        or pa.types.is_decimal256(kind)
        or pa.types.is_fixed_size_binary(kind)
        or (pa.types.is_timestamp(kind) and kind.unit == "us")
    ):
        return column.view(pa.binary(kind.byte_width))
    if pa.types.is_list(kind) and (tag := _ELEMENT_TAGS.get(kind.value_type)):
        return cells.join_elements(column, cells.framed(tag, cell_bytes(column.values), null=bytes(5)))
    return None


class ColumnChecksums:
    """Sums the columns over each table of a run, and compares the sums with the manifest."""

    def __init__(self, manifest: RivetManifest, location: str) -> None:
        self._manifest, self._location = manifest, location
        self._declared = {entry.name: entry.checksum for entry in manifest.column_checksums or ()}
        self._known = manifest.checksum_render in (None, SUM_RENDER)
        self._xor = manifest.checksum_render is None
        self._totals = dict.fromkeys(self._declared, 0)
        self._unhashed: set[str] = set()

    def add(self, table: pa.Table) -> None:
        if not (self._declared and self._known):
            return
        key = self._key_bytes(table)
        for name in self._declared.keys() & table.column_names:
            values = cell_bytes(cells.storage(table[name]))
            if values is None:
                self._unhashed.add(name)
                continue
            folded = xxh3.fold(values, key, xor=self._xor)
            total = self._totals[name]
            self._totals[name] = total ^ folded if self._xor else (total + folded) & xxh3.MASK

    def findings(self, schema: pa.Schema | None) -> Iterator[Finding]:
        """Compares the sums with the manifest. `schema` is that of the parts, or None if there are none."""
        key, path = self._manifest.checksum_key_column, self._location
        if not self._declared:
            return
        if not self._known:
            cause = f"the checksum_render {self._manifest.checksum_render!r:.80} is unknown"
            yield Finding.warning("cannot_verify", path, cause, "checksum_render")
            return
        if schema is not None and key is not None and key not in schema.names:
            cause = f"the checksums are keyed by the column {key!r}, which the parts lack"
            yield Finding.error(MISMATCH, path, cause, key)
            return
        for name, declared in self._declared.items():
            column = f"the column {name!r}"
            if schema is not None and name not in schema.names:
                yield Finding.error(MISMATCH, path, f"{column} has a checksum, but the parts lack it", name)
            elif declared == str(self._totals[name]):
                continue
            elif name in self._unhashed:
                yield Finding.warning(
                    "cannot_verify", path, f"no checksum is known for the type of {column}", name
                )
            else:
                cause = f"{column} sums to {self._totals[name]}, but the manifest declares {declared:.40}"
                yield Finding.error(MISMATCH, path, cause, name)
        for field in source_columns(schema, self._manifest) if schema is not None else ():
            if field.name not in self._declared and not field.name.startswith("_rivet_"):
                cause = f"the column {field.name!r} has no checksum, unlike the others"
                yield Finding.warning("cannot_verify", path, cause, field.name)

    def _key_bytes(self, table: pa.Table) -> pa.Array | None:
        name = self._manifest.checksum_key_column
        key = cell_bytes(cells.storage(table[name])) if name in table.column_names else None
        if key is None or not key.null_count:
            return key
        width = key.type.byte_width if pa.types.is_fixed_size_binary(key.type) else 0
        return key.cast(cells.BYTES).fill_null(cells.constant(bytes(width)))
