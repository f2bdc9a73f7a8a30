"""Moose lineage manifests: the nodes and edges of one project."""

import importlib
from typing import TYPE_CHECKING, Any

from filedge_dagster.manifests.moose.detect import DEPTH, list_manifests, recognize, relevant, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.moose.lineage import Edge, Lineage, Privacy
    from filedge_dagster.manifests.moose.nodes import CodeRef, Node
    from filedge_dagster.manifests.moose.reading import read, verify

__all__ = [
    "DEPTH",
    "CodeRef",
    "Edge",
    "Lineage",
    "Node",
    "Privacy",
    "list_manifests",
    "read",
    "recognize",
    "relevant",
    "sniff",
    "verify",
]

# Loaded on first use, so that telling formats apart costs no parser.
_HOMES = {
    "read": "reading",
    "verify": "reading",
    "Edge": "lineage",
    "Lineage": "lineage",
    "Privacy": "lineage",
    "CodeRef": "nodes",
    "Node": "nodes",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
