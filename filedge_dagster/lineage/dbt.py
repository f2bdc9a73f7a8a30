"""Describes a project's tables as dbt sources."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

from filedge_dagster.config.entries import Entry, LoadingEntry
from filedge_dagster.config.project import Project, identifier
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.lineage.assets import AssetNode, DeclaredColumn
from filedge_dagster.lineage.graph import LineageGraph


def dbt_sources(project: Project, names: Sequence[str] = ()) -> dict[str, Any]:
    """Returns the content of a `sources.yml`, with one source for each of these entries, or for all."""
    entries = {name: project.entry(name) for name in names or project.entries}
    loading = {n: e for n, e in entries.items() if isinstance(e, LoadingEntry) and e.dest_table}
    if not loading or (names and len(loading) < len(entries)):
        raise ConfigError("invalid_call", "this needs an entry that has a dest_table")
    graph, sources = LineageGraph(project), []
    for name, entry in loading.items():
        by_schema = defaultdict(list)
        for asset in (asset for id_, asset in graph.of(name).assets.items() if id_[0] == "table"):
            schema, table = _schema_and_table(entry, asset.id[-1])
            by_schema[schema].append(_table(asset.entry or entry, asset, table, graph.keys[asset.id]))
        for schema, tables in by_schema.items():
            source = identifier(name if len(by_schema) == 1 else f"{name}_{schema}")
            sources.append({"name": source, "schema": _literal(schema), "tables": tables})
    return {"version": 2, "sources": sources}


def _schema_and_table(entry: LoadingEntry, name: str) -> tuple[str, str]:
    """Returns where dbt finds a table, within the database of its profile."""
    connector = cast(Any, entry.connector)
    schema, _, table = name.partition(".")
    if table and connector.type != "sqlite":
        return schema, table
    if connector.type == "postgres":
        return connector.table_address(name)[-2], name
    settings = connector.model_dump(by_alias=True)
    return next(filter(None, map(settings.get, ("schema", "dataset", "namespace"))), "main"), name


def _table(entry: Entry, asset: AssetNode, table: str, key: Sequence[str]) -> dict[str, Any]:
    name = re.sub(r"\W", "_", table)
    described = {
        "name": name,
        **({} if name == table else {"identifier": _literal(table), "quoting": {"identifier": True}}),
        "description": entry.description and _literal(entry.description),
        "config": {"loaded_at_field": "_ingested_at", "meta": {"dagster": {"asset_key": list(key)}}},
        "columns": list(map(_column, asset.columns)),
    }
    return {key: value for key, value in described.items() if value}


def _column(column: DeclaredColumn) -> dict[str, Any]:
    described = {
        "name": _literal(column.name),
        "quote": not column.name.isidentifier(),
        "description": column.description and _literal(column.description),
        "config": column.privacy_tags
        and {"meta": {"privacy_tags": list(map(_literal, column.privacy_tags))}},
    }
    return {key: value for key, value in described.items() if value}


def _literal(text: str) -> str:
    """Returns text that dbt's Jinja leaves as it is."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
