"""The column names and field metadata with which readers describe their batches to destinations."""

from typing import Any

UNCHANGED_PREFIX = "_filedge_unchanged_"
"""Before a field's name, it names a boolean column that is true where a change keeps the stored value."""
UNDECIDED = {b"undecided": b"1"}
"""The metadata of a timestamp field that has no value yet to show whether its times have a zone."""
JSON_TEXT = {b"filedge.type": b"json"}
"""The metadata of a text field that holds JSON."""


def has_metadata(field: Any, metadata: dict[bytes, bytes]) -> bool:
    """Whether an Arrow field carries this metadata."""
    return metadata.items() <= (field.metadata or {}).items()
