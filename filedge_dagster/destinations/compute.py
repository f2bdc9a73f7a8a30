"""`pyarrow.compute`, imported on first use: that takes 60 ms, and an append to DuckDB needs none of it."""

from typing import Any


def __getattr__(name: str) -> Any:
    import pyarrow.compute

    return getattr(pyarrow.compute, name)
