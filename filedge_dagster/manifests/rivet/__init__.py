"""Rivet exports: read their manifests, check them against the parts, and say which runs may load.

Names are imported on first use, so that `recognize` and `sniff` need neither pydantic nor pyarrow, and
`survey` needs no pyarrow.
"""

from typing import TYPE_CHECKING

from filedge_dagster.core import lazy
from filedge_dagster.manifests.rivet import layout
from filedge_dagster.manifests.rivet.layout import recognize, sniff

if TYPE_CHECKING:
    from filedge_dagster.manifests.rivet.changes import as_changes, as_log
    from filedge_dagster.manifests.rivet.checks import verify_run
    from filedge_dagster.manifests.rivet.rows import RunRows, read_run, run_schema
    from filedge_dagster.manifests.rivet.runs import Run, Survey
    from filedge_dagster.manifests.rivet.schemas import schema_changes
    from filedge_dagster.manifests.rivet.surveying import survey
    from filedge_dagster.manifests.rivet.verification import verify
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "changes": ["as_changes", "as_log"],
            "checks": ["verify_run"],
            "rows": ["RunRows", "read_run", "run_schema"],
            "runs": ["Run", "Survey"],
            "schemas": ["schema_changes"],
            "surveying": ["survey"],
            "verification": ["verify"],
        },
    )

__all__ = [
    "Run",
    "RunRows",
    "Survey",
    "as_changes",
    "as_log",
    "layout",
    "read_run",
    "recognize",
    "run_schema",
    "schema_changes",
    "sniff",
    "survey",
    "verify",
    "verify_run",
]
