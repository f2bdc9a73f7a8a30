"""Corpus manifests: a CSV of documents and a YAML about their ingestion."""

from typing import TYPE_CHECKING

from filedge_dagster.core import lazy
from filedge_dagster.manifests.corpus.detect import recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.corpus.changes import Diff, diff, snapshot
    from filedge_dagster.manifests.corpus.ingestion import Ingestion
    from filedge_dagster.manifests.corpus.reading import Reading, read, verify
else:
    # Telling formats apart must cost no parser.
    __getattr__ = lazy.exports(
        __name__,
        {
            "changes": ["Diff", "diff", "snapshot"],
            "ingestion": ["Ingestion"],
            "reading": ["Reading", "read", "verify"],
        },
    )

__all__ = [
    "Diff",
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
