"""Lists a pipeline's landing folder."""

from filedge_dagster.audit.session import AuditSession
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.storage.scan import FolderScan, scan


def scan_landing(context: RunContext, pipeline: Pipeline, session: AuditSession | None = None) -> FolderScan:
    return scan(context.folder, pipeline.file_pattern, pipeline)
