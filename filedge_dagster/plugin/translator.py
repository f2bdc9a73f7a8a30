"""Translates the assets of the lineage graph into Dagster's specs."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import dagster as dg

from filedge_dagster.config.entries import Entry, LoadingEntry
from filedge_dagster.config.files import key_lines
from filedge_dagster.config.project import SECTIONS, Project, identifier
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.folder import stays_inside
from filedge_dagster.core.memory import without_collections
from filedge_dagster.lineage.assets import EXTERNAL_ROLES, AssetId, AssetNode, DeclaredColumn
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.lineage.keys import clean, short_hash
from filedge_dagster.manifests import moose
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata
from filedge_dagster.plugin.partitions import partitions_of

_TAG_LENGTH = 63
_SHORTEST_WINDOW = timedelta(minutes=1)  # Dagster allows no less.


@dataclass(frozen=True)
class AssetData:
    """What a translator is told about one asset."""

    spec: dg.AssetSpec
    """The default spec."""
    role: str
    """source, landed, export, table, calendar, workflow, write, database, node or manifest."""
    entry: str | None
    """The entry's name. It is None for a source, which several entries may share."""


GetSpec = Callable[[AssetData], dg.AssetSpec]


class FiledgeTranslator:
    """Subclass this to change keys, groups, owners, tags or anything else."""

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """Returns the spec of one asset. If its key changes, the edges to it are updated."""
        return data.spec


class ProjectSpecs:
    """A project's graph, with the spec of each asset in it."""

    def __init__(self, project: Project, get_spec: GetSpec) -> None:
        self.project = project
        self._get_spec = get_spec
        with without_collections():
            self.graph = LineageGraph(project)
            self.by_id = translate(self.graph, get_spec, entry_references(project))
        self.sources = {spec.key: spec for id_, spec in self.by_id.items() if id_[0] == "source"}

    @cached_property
    def awaited(self) -> dict[dg.AssetKey, set[dg.AssetKey]]:
        """The parents that each asset's step waits for: the `deps` of its entry, and a translator's."""
        links, ours = self.graph.links, {spec.key for spec in self.by_id.values()}
        awaited = {}
        for id_, spec in self.by_id.items():
            if id_[0] not in EXTERNAL_ROLES:
                only_drawn = {dg.AssetKey(key) for key in links.outside_links.get(id_, ())}
                awaited[spec.key] = {dep.asset_key for dep in spec.deps} - ours - only_drawn
                awaited[spec.key].update(map(dg.AssetKey, links.outside_deps.get(id_, ())))
        for upstream, downstream in links.awaited:
            awaited[self.by_id[downstream].key].add(self.by_id[upstream].key)
        return awaited

    def source_key(self, kind: str, name: str) -> dg.AssetKey:
        if spec := self.by_id.get(("source", "source", kind, name)):
            return spec.key
        default = dg.AssetSpec(["source", clean(kind), clean(name)], group_name="sources", kinds={_tag(kind)})
        return self._get_spec(AssetData(default, "source", None)).key


def translate(
    graph: LineageGraph, get_spec: GetSpec, references: Mapping[str, dg.LocalFileCodeReference] = {}
) -> dict[AssetId, dg.AssetSpec]:
    """Returns each asset's spec. `references` has the place in a project file of each entry."""
    keys = {id_: dg.AssetKey(key) for id_, key in graph.keys.items()}
    specs = {}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        for id_, asset in graph.assets.items():
            role, entry = id_[0], None if id_[0] == "source" else id_[1]
            spec = _default_spec(graph, asset, keys, references.get(entry or ""))
            specs[id_] = get_spec(AssetData(spec, role, entry))
    if moved := {keys[id_]: spec.key for id_, spec in specs.items() if spec.key != keys[id_]}:
        _refuse_shared_keys(graph, specs)
        return {id_: _with_moved_deps(spec, moved) for id_, spec in specs.items()}
    return specs


def _default_spec(
    graph: LineageGraph,
    asset: AssetNode,
    keys: Mapping[AssetId, dg.AssetKey],
    reference: dg.LocalFileCodeReference | None,
) -> dg.AssetSpec:
    role, name = asset.id[:2]
    metadata, description = to_metadata(asset.metadata), markdown_text(asset.description)
    tags = {f"privacy/{_tag(tag)}": "" for tag in graph.tags.get(asset.id, ())}
    group, owners = "sources", None
    if role != "source":
        entry = asset.entry or graph.entries[name].entry
        group = entry.group_name or "_".join(filter(None, (identifier(name), asset.group)))
        owners, tags = list(entry.owners), entry.tags | tags
        if entry.description and role in _described_roles(entry):
            description = entry.description
        if link := _code_reference(asset.code, entry.dir) if asset.code else role != "node" and reference:
            metadata["dagster/code_references"] = dg.CodeReferencesMetadataValue(code_references=[link])
    if asset.columns:
        metadata["dagster/column_schema"] = dg.TableSchema(list(map(_table_column, asset.columns)))
    parents = dict.fromkeys((*asset.upstream, *graph.links.parents.get(asset.id, ())))
    window = asset.expected_interval and max(asset.expected_interval, _SHORTEST_WINDOW)
    return dg.AssetSpec(
        keys[asset.id],
        deps=[
            *(keys[parent] for parent in parents),
            *map(dg.AssetKey, graph.links.outside_parents(asset.id)),
        ],
        description=description,
        group_name=group,
        owners=owners,
        kinds={_tag(kind) for kind in asset.kinds},
        tags=tags,
        metadata=metadata,
        partitions_def=partitions_of(asset.calendar, date.today()) if asset.calendar else None,
        freshness_policy=dg.FreshnessPolicy.time_window(fail_window=window) if window else None,
    )


def _described_roles(entry: Entry) -> tuple[str, ...]:
    """Returns the roles of an entry's main assets, which show its `description`."""
    if isinstance(entry, LoadingEntry) and entry.dest_table:
        return ("table",)
    return "landed", "export", "manifest", "workflow", "database"


def _table_column(column: DeclaredColumn) -> dg.TableColumn:
    constraints = dg.TableColumnConstraints(nullable=not column.required)
    tags = {f"privacy/{_tag(tag)}": "" for tag in column.privacy_tags}
    return dg.TableColumn(column.name, column.type, column.description, constraints, tags)


def entry_references(project: Project) -> dict[str, dg.LocalFileCodeReference]:
    """Returns the file and line at which each entry is declared. A project made in Python has none."""
    files = {name: file for name in project.entries if (file := project.file_of(name))}
    lines = {file: key_lines(file) for file in set(files.values()) if file.is_file()}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return {
            name: dg.LocalFileCodeReference(
                file_path=str(files[name]), line_number=line, label=files[name].name
            )
            for section in SECTIONS
            for name in getattr(project, section)
            if name in files and (line := lines.get(files[name], {}).get((section, name)))
        }


def _refuse_shared_keys(graph: LineageGraph, specs: Mapping[AssetId, dg.AssetSpec]) -> None:
    """Refuses one key for two assets. Sources may share one, which makes them one asset."""
    holders: dict[dg.AssetKey, AssetId] = {}
    for id_, spec in specs.items():
        if (holder := holders.setdefault(spec.key, id_)) != id_ and {holder[0], id_[0]} != {"source"}:
            names = f"{graph.name_of(holder)} and {graph.name_of(id_)}"
            cause = f"the translation gives {names} the same key, {spec.key.to_user_string()!r}"
            raise ConfigError("invalid_config", f"{cause}. Give each its own")


def _code_reference(
    code: "moose.CodeRef", project: str
) -> dg.UrlCodeReference | dg.LocalFileCodeReference | None:
    """Returns a link to the repository if it names a host, or else to the file in a local project."""
    if url := code.url:
        return dg.UrlCodeReference(url=url, label=plain_text(code.path))
    if "://" in project or not stays_inside(code.path):
        return None
    return dg.LocalFileCodeReference(
        file_path=os.path.join(project, code.path), line_number=code.line, label=plain_text(code.path)
    )


def _tag(text: str) -> str:
    """Returns a valid tag. One that loses letters or is cut short gets a hash, which keeps it unique."""
    tag = clean(text)
    is_intact = len(tag) <= _TAG_LENGTH and text.isascii()
    return tag if is_intact else f"{tag[: _TAG_LENGTH - 7]}_{short_hash(text)}"


def _with_moved_deps(spec: dg.AssetSpec, moved: dict[dg.AssetKey, dg.AssetKey]) -> dg.AssetSpec:
    deps = {moved.get(dep.asset_key, dep.asset_key): moved.get(dep.asset_key, dep) for dep in spec.deps}
    return spec.replace_attributes(deps=list(deps.values()))
