"""Normalises Arrow's many layouts to one for each kind of value, and regroups batches by size."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from filedge_dagster.core.batch_columns import JSON_TEXT, has_metadata

types = pa.types
INSTANT = pa.timestamp("us", "UTC")


def is_json(field: pa.Field) -> bool:
    marked = has_metadata(field, JSON_TEXT) and plain_type(field.type) == pa.string()
    return marked or isinstance(field.type, pa.JsonType)


def plain_type(kind: pa.DataType, unit: str | None = None) -> pa.DataType:
    """The type that holds the same values with no encoding. Times get `unit`, or else `us` or `ns`."""
    if types.is_union(kind) or types.is_interval(kind):  # Parquet has neither.
        raise ValueError(f"the type {kind} is not supported")
    if isinstance(kind, pa.BaseExtensionType):
        if isinstance(kind, pa.Bool8Type):
            return pa.bool_()
        return kind if kind == pa.uuid() else plain_type(kind.storage_type, unit)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return plain_type(kind.value_type, unit)
    if types.is_map(kind):
        return pa.map_(plain_type(kind.key_type, unit), plain_type(kind.item_type, unit))
    if types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type, unit)) for field in kind])
    if hasattr(kind, "value_type"):
        return pa.list_(plain_type(kind.value_type, unit))
    if kind in (pa.null(), pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_decimal(kind):
        scale = max(kind.scale, 0)
        precision = max(kind.precision + scale - kind.scale, scale)
        return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    if types.is_date(kind):
        return pa.date32()
    unit = unit or ("ns" if in_nanoseconds(kind) else "us")
    if types.is_timestamp(kind):
        return pa.timestamp(unit, "UTC" if kind.tz else None)
    if types.is_time(kind):
        return pa.time64(unit)
    if types.is_duration(kind):
        return pa.duration(unit)
    return pa.float32() if kind == pa.float16() else kind


def in_nanoseconds(kind: pa.DataType) -> bool:
    return getattr(kind, "unit", None) == "ns"


def plain(array: pa.Array) -> pa.Array:
    """The same values in their `plain_type`."""
    kind, wanted = array.type, plain_type(array.type)
    if kind == wanted:
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage).cast(wanted)
    if types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(array))
    if types.is_struct(kind):
        children = [plain(child) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, fields=list(wanted), mask=array.is_null())
    if not types.is_nested(kind):
        return array.cast(wanted)
    offsets, values = elements(array)
    if types.is_map(kind):
        return pa.MapArray.from_arrays(offsets, *plain(values).flatten(), mask=array.is_null())
    return pa.ListArray.from_arrays(offsets, plain(values), mask=array.is_null())


def elements(lists: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Offsets from zero and the values they point into, for lists of any layout and for maps."""
    import pyarrow.compute as pc  # It takes 60 ms, and a run with nothing to load does not need it.

    if types.is_map(lists.type):
        lists = lists.view(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
    ends = pc.cumulative_sum_checked(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    return pa.concat_arrays([pa.array([0], pa.int32()), ends]), lists.flatten()


def regroup(batches: Iterable[pa.Table], rows: int, size: int) -> Iterator[pa.Table]:
    """Yields the same rows, read lazily, in tables of up to `rows` rows and about `size` bytes."""
    held: list[pa.Table] = []
    held_rows = held_size = 0
    for batch in batches:
        if not batch.num_rows:
            continue
        row_size = batch.get_total_buffer_size() // batch.num_rows + 1
        if row_size > 1024:  # It may be a slice of something larger. The exact sum is slower.
            row_size = min(row_size, exact_size(batch) // batch.num_rows + 1)
        start = 0
        while start < batch.num_rows:
            count = min(batch.num_rows - start, rows - held_rows, (size - held_size) // row_size + 1)
            held.append(batch if count == batch.num_rows else batch.slice(start, count))
            start, held_rows, held_size = start + count, held_rows + count, held_size + count * row_size
            if held_rows >= rows or held_size >= size:
                yield pa.concat_tables(held, promote_options="default")
                held, held_rows, held_size = [], 0, 0
    if held:
        yield pa.concat_tables(held, promote_options="default")


def exact_size(batch: pa.Table) -> int:
    try:
        return int(batch.nbytes)
    except pa.ArrowTypeError:  # Arrow cannot measure a slice of a view type.
        return int(batch.get_total_buffer_size())
