"""Rivet exports: read their manifests, check them against the parts, and say which runs may load.

Names are imported on first use, so that `recognize` and `sniff` need neither pydantic nor pyarrow, and
`survey` needs no pyarrow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from filedge_dagster.manifests.rivet import layout
from filedge_dagster.manifests.rivet.layout import recognize, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.rivet.changes import as_changes, as_log, log_schema
    from filedge_dagster.manifests.rivet.checks import verify_run
    from filedge_dagster.manifests.rivet.model import Manifest, parse_manifest
    from filedge_dagster.manifests.rivet.rows import RunRows, read_run, run_schema
    from filedge_dagster.manifests.rivet.runs import Run, Survey
    from filedge_dagster.manifests.rivet.schemas import schema_changes
    from filedge_dagster.manifests.rivet.surveying import survey
    from filedge_dagster.manifests.rivet.verification import verify

__all__ = [
    "Manifest",
    "Run",
    "RunRows",
    "Survey",
    "as_changes",
    "as_log",
    "layout",
    "log_schema",
    "parse_manifest",
    "read_run",
    "recognize",
    "run_schema",
    "schema_changes",
    "sniff",
    "survey",
    "verify",
    "verify_run",
]

_MODULES = {
    "changes": ("as_changes", "as_log", "log_schema"),
    "checks": ("verify_run",),
    "model": ("Manifest", "parse_manifest"),
    "rows": ("RunRows", "read_run", "run_schema"),
    "runs": ("Run", "Survey"),
    "schemas": ("schema_changes",),
    "surveying": ("survey",),
    "verification": ("verify",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
