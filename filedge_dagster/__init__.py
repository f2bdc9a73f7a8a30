"""Check landed files against their manifests, load them exactly once, and show their lineage in Dagster."""

from typing import TYPE_CHECKING

from filedge_dagster.core import lazy

if TYPE_CHECKING:
    from filedge_dagster.config.load import load_project
    from filedge_dagster.config.project import Project
    from filedge_dagster.core.errors import FiledgeError
    from filedge_dagster.core.findings import Finding, Verification
    from filedge_dagster.manifests.sidecar.write import write_sidecar
    from filedge_dagster.operations.verify import verify
    from filedge_dagster.pipeline.handover import LandedFile
    from filedge_dagster.plugin.component import FiledgeComponent
    from filedge_dagster.plugin.definitions import build_definitions, load_definitions
    from filedge_dagster.plugin.resources import (
        CorpusResource,
        MooseResource,
        PipelineResource,
        PreceptResource,
        RivetResource,
    )
    from filedge_dagster.plugin.translator import AssetData, FiledgeTranslator

# Names are imported on first use, so that the command line and producers never import Dagster.
_HOMES = {
    "config.load": ["load_project"],
    "config.project": ["Project"],
    "core.errors": ["FiledgeError"],
    "core.findings": ["Finding", "Verification"],
    "pipeline.handover": ["LandedFile"],
    "operations.verify": ["verify"],
    "manifests.sidecar.write": ["write_sidecar"],
    "plugin.component": ["FiledgeComponent"],
    "plugin.definitions": ["build_definitions", "load_definitions"],
    "plugin.resources": [
        "CorpusResource",
        "MooseResource",
        "PipelineResource",
        "PreceptResource",
        "RivetResource",
    ],
    "plugin.translator": ["AssetData", "FiledgeTranslator"],
}
__all__ = [
    "AssetData",
    "CorpusResource",
    "FiledgeComponent",
    "FiledgeError",
    "FiledgeTranslator",
    "Finding",
    "LandedFile",
    "MooseResource",
    "PipelineResource",
    "PreceptResource",
    "Project",
    "RivetResource",
    "Verification",
    "build_definitions",
    "load_definitions",
    "load_project",
    "verify",
    "write_sidecar",
]
__getattr__ = lazy.exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
