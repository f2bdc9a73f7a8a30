"""Corpus manifests: a CSV of documents and a YAML about their ingestion."""

import importlib
from typing import TYPE_CHECKING, Any

from filedge_dagster.manifests.corpus.detect import DEPTH, recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.corpus.changes import Diff, diff, snapshot
    from filedge_dagster.manifests.corpus.ingestion import Ingestion
    from filedge_dagster.manifests.corpus.reading import Reading, read, verify
    from filedge_dagster.manifests.corpus.table import Document

__all__ = [
    "DEPTH",
    "Diff",
    "Document",
    "Ingestion",
    "Reading",
    "diff",
    "read",
    "recognize",
    "relevant",
    "snapshot",
    "sniff",
    "verify",
]

# Loaded on first use, so that telling formats apart costs no parser.
_HOMES = {
    "Reading": "reading",
    "read": "reading",
    "verify": "reading",
    "Ingestion": "ingestion",
    "Document": "table",
    "Diff": "changes",
    "diff": "changes",
    "snapshot": "changes",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
