"""Maps Arrow types to those of a destination that takes Parquet, without losing a value."""

from collections.abc import Callable

import pyarrow as pa

from filedge_dagster.destinations.schema.arrays import is_json, plain_type
from filedge_dagster.destinations.schema.columns import ColumnStorage

types = pa.types
_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}
Scalars = Callable[[pa.DataType], pa.DataType | None]
"""Gives the type that holds a signed, plain type that is not nested, or None if the destination has none."""


def storage(field: pa.Field, scalars: Scalars, spell: Callable[[pa.DataType], str]) -> ColumnStorage:
    """Returns the native type that holds the field, or else exact text. `spell` names a native type."""
    kind, text = plain_type(field.type), pa.string()
    if is_json(field):
        return ColumnStorage(spell(text), sorts=False, arrow=text)
    if (native := _native(kind, scalars)) is not None:
        cast = None if native == kind else lambda values: values.cast(native)
        return ColumnStorage(spell(native), cast, not types.is_nested(kind), native)
    # Imported only here, since it imports pyarrow.compute, which a run with nothing to load does not need.
    from filedge_dagster.destinations.schema.text import exact_text

    sorts = kind == pa.uuid() or types.is_timestamp(kind) or types.is_time(kind)
    return ColumnStorage(spell(text), exact_text, sorts, text)


def _native(kind: pa.DataType, scalars: Scalars) -> pa.DataType | None:
    if types.is_map(kind):
        key, item = _native(kind.key_type, scalars), _native(kind.item_type, scalars)
        return None if key is None or item is None else pa.map_(key, item)
    if types.is_list(kind):
        element = _native(kind.value_type, scalars)
        return None if element is None else pa.list_(element)
    if types.is_struct(kind):
        members = {member.name.lower(): (member.name, _native(member.type, scalars)) for member in kind}
        usable = all(name and "\0" not in name and member is not None for name, member in members.values())
        return pa.struct(members.values()) if usable and 0 < len(members) == len(kind) else None
    return scalars(_SIGNED.get(kind, kind))
