"""Finds a pipeline's sources before its first run, when the audit cannot name them yet."""

import logging

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import errors_in
from filedge_dagster.core.redact import redact
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.scan import scan

log = logging.getLogger(__name__)
SIDECARS_READ = 20
"""How many sidecars are read, spread over the folder. The first run finds any other sources."""


def announced_sources(pipeline: Pipeline) -> list[tuple[str, str]]:
    """Returns the type and name of the sources that sound sidecars in the landing folder name."""
    if pipeline.source_manifest == "disabled":
        return []
    try:
        folder = open_folder(pipeline.dir, pipeline.storage_options)
        look = scan(folder, pipeline.file_pattern)
        paths = sorted(filter(look.sidecar, look.paths))
        sample = paths[:: (len(paths) - 1) // SIDECARS_READ + 1] if paths else []
        checks = [check_sidecar(folder, path, pipeline.limits, None) for path in sample]
    except Exception as error:  # noqa: BLE001 - Nothing in one entry's folder may fail the code location.
        log.debug("No sidecar was read for the graph: %s", redact(str(error)))
        return []
    sound = (check.provenance for check in checks if not errors_in(check.findings))
    return sorted(
        {(p.source_type[:200], p.source_name[:400]) for p in sound if p.source_type and p.source_name}
    )
