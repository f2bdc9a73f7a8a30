"""Adds what an entry's config declares about its table: the key, the name, the columns and the calendar."""

from typing import Any

from filedge_dagster.audit.state import ExportSchema
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.lineage.assets import DeclaredColumn, EntryGraph
from filedge_dagster.lineage.rivet import declared_columns


def declare_tables(graph: EntryGraph, recalled: Any = None) -> None:
    """Completes the tables in an entry's graph. An entry without one has its columns on its first asset.

    `recalled` is what `LineageFormat.recall` gave.
    """
    entry = graph.entry
    tables = [asset for id_, asset in graph.assets.items() if id_[0] == "table"]
    for table in tables:
        table.metadata.setdefault("dagster/table_name", table.id[-1])
        if entry.asset_key and not table.key:
            table.key = tuple(entry.asset_key.split("/"))
    if isinstance(entry, Rivet):
        holder = next(iter(tables or [asset for id_, asset in graph.assets.items() if id_[0] == "export"]))
        holder.columns = declared_columns(entry, recalled or ExportSchema())
    if isinstance(entry, Pipeline):
        holder = tables[0] if tables else graph.assets["landed", graph.name, "landed"]
        holder.columns = [
            DeclaredColumn(
                c.dest, "string" if c.protected else c.type, c.description, c.privacy_tags, c.required
            )
            for c in entry.columns
        ]
        if calendar := entry.calendar:
            text = f"One partition for each {calendar.every} that must have a file, by its {calendar.column}."
            graph.add(
                "calendar", "calendar", description=text, kinds=[], upstream=[holder.id], calendar=calendar
            )
