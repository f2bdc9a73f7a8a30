"""Moose lineage manifests: the nodes and edges of one project."""

from typing import TYPE_CHECKING

from filedge_dagster.core import lazy
from filedge_dagster.manifests.moose.detect import PROJECT_PATHS, list_manifests, recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.moose.lineage import Lineage
    from filedge_dagster.manifests.moose.nodes import CodeRef
    from filedge_dagster.manifests.moose.reading import read, verify
else:
    # Telling formats apart must cost no parser.
    __getattr__ = lazy.exports(
        __name__, {"lineage": ["Lineage"], "nodes": ["CodeRef"], "reading": ["read", "verify"]}
    )

__all__ = [
    "PROJECT_PATHS",
    "CodeRef",
    "Lineage",
    "list_manifests",
    "read",
    "recognize",
    "relevant",
    "sniff",
    "verify",
]
