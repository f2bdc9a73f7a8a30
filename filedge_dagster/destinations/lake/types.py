"""Names a lake's types."""

from collections.abc import Mapping

import pyarrow as pa

types = pa.types


def spelled(kind: pa.DataType, names: Mapping[pa.DataType, str], list_name: str) -> str:
    """Returns a type's name. A struct's members are sorted, since they are stored by name."""
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if types.is_map(kind):
        return f"map<{spelled(kind.key_type, names, list_name)}, {spelled(kind.item_type, names, list_name)}>"
    if types.is_list(kind):
        return f"{list_name}<{spelled(kind.value_type, names, list_name)}>"
    if types.is_struct(kind):
        members = sorted(f"{member.name}: {spelled(member.type, names, list_name)}" for member in kind)
        return f"struct<{', '.join(members)}>"
    return names.get(kind, str(kind))
