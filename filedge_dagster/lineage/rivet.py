"""Draws a Rivet entry that has many exports, and the columns that an entry declares."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.config.project import Project
from filedge_dagster.config.rivet import Rivet, column_key
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.folder import Listing
from filedge_dagster.core.redact import redact, redact_url
from filedge_dagster.lineage.assets import DeclaredColumn, EntryGraph
from filedge_dagster.pipeline.exports import AuditedExports, find_exports
from filedge_dagster.storage import open_folder

log = logging.getLogger(__name__)


def draw_exports(
    project: Project, name: str, draw: Callable[[Sequence[str]], dict[str, EntryGraph]]
) -> EntryGraph:
    """Returns an entry's graph: the asset `exports`, and those that `draw` gives each export.

    An export that the audit knows is drawn even if its folder has gone or is out of reach.
    """
    entry = cast(Rivet, project.entry(name))
    audited, listing = AuditedExports(), Listing({}, [], [])
    with suppress(FiledgeError), Audit(project.audit_db_url, create=False) as audit:  # `draw` logs an outage.
        audited = AuditedExports.read(audit)
    try:
        listing = open_folder(entry.dir, entry.storage_options).list(1)
    except FiledgeError as error:
        log.warning("%s is drawn with the exports in the audit: %s", name, redact(str(error)))
    graph = EntryGraph(name, entry, complete=False)
    uri = None if "dir" in entry.unset_variables else redact_url(entry.dir)
    graph.add(
        "manifest",
        "exports",
        description="The folders of the exports. It also loads those that the graph does not have yet.",
        kinds=["rivet"],
        metadata={"dagster/uri": uri},
    )
    graph.exports = draw(find_exports(project, name, listing, audited).names)
    for export, own in graph.exports.items():
        graph.assets |= own.assets
        graph.fingerprint |= {export, *own.fingerprint}
        for asset in own.assets.values():
            asset.entry = own.entry
    return graph


def declared_columns(entry: Rivet, schema: ExportSchema) -> list[DeclaredColumn]:
    """Returns the entry's `columns` that reach the table. Before its first run, an export may have any."""
    exported = {column_key(name): (name, kind) for name, kind in schema.columns}
    excluded, declared = set(map(column_key, entry.exclude_columns)), []
    for column in entry.columns:
        if (key := column_key(column.source)) not in excluded and (key in exported or not exported):
            name, kind = exported.get(key, (column.source, "unknown"))
            kind = "string" if column.protected else kind
            declared.append(DeclaredColumn(name, kind, column.description, column.privacy_tags))
    return declared
