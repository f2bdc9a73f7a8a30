"""Precept run manifests: one JSON document for each attempt and Manifest node, with its reject files."""

import importlib
from typing import TYPE_CHECKING, Any

from filedge_dagster.manifests.precept.detect import DEPTH, recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.precept.reading import Reading, read, verify
    from filedge_dagster.manifests.precept.runs import Attempt, Run, Source, Workflow, Write

__all__ = [
    "DEPTH",
    "Attempt",
    "Reading",
    "Run",
    "Source",
    "Workflow",
    "Write",
    "read",
    "recognize",
    "relevant",
    "sniff",
    "verify",
]

# Loaded on first use, so that telling formats apart costs no parser.
_HOMES = {
    "Reading": "reading",
    "read": "reading",
    "verify": "reading",
    "Attempt": "runs",
    "Run": "runs",
    "Source": "runs",
    "Workflow": "runs",
    "Write": "runs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
