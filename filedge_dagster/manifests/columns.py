"""Compares the columns that two manifests state."""

from collections.abc import Sequence


def schema_changes(old: Sequence[Sequence[str]] | None, new: Sequence[Sequence[str]] | None) -> list[str]:
    """A line for each column added, removed or retyped. Order is no change, nor is an unknown schema."""
    if old is None or new is None:
        return []
    before, after = ({name: kind for name, kind in columns} for columns in (old, new))  # noqa: C416
    return [
        *(f"added {name} ({kind})" for name, kind in after.items() if name not in before),
        *(f"removed {name} ({kind})" for name, kind in before.items() if name not in after),
        *(
            f"changed {name} from {before[name]} to {kind}"
            for name, kind in after.items()
            if before.get(name, kind) != kind
        ),
    ]
