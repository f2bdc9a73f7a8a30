"""Precept run manifests: one JSON document for each attempt and Manifest node, with its reject files."""

from typing import TYPE_CHECKING

from filedge_dagster.core import lazy
from filedge_dagster.manifests.precept.detect import recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.precept.reading import Reading, read, verify
    from filedge_dagster.manifests.precept.runs import Attempt, Write
else:
    # Telling formats apart must cost no parser.
    __getattr__ = lazy.exports(
        __name__, {"reading": ["Reading", "read", "verify"], "runs": ["Attempt", "Write"]}
    )

__all__ = ["Attempt", "Reading", "Write", "read", "recognize", "relevant", "sniff", "verify"]
