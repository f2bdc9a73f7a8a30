"""Translates the assets of the lineage graph into Dagster's specs."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import dagster as dg

from filedge_dagster.config.project import identifier
from filedge_dagster.core.folder import stays_inside
from filedge_dagster.lineage.assets import AssetId, AssetNode
from filedge_dagster.lineage.graph import LineageGraph
from filedge_dagster.lineage.keys import clean, short_hash
from filedge_dagster.manifests import moose
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata

_TAG_LENGTH = 63
_SHORTEST_WINDOW = timedelta(minutes=1)  # Dagster allows no less.


@dataclass(frozen=True)
class AssetData:
    """What a translator is told about one asset."""

    spec: dg.AssetSpec
    """The default spec."""
    role: str
    """source, landed, export, table, workflow, write, database, node or manifest."""
    entry: str | None
    """The entry's name. It is None for a source, which several entries may share."""


GetSpec = Callable[[AssetData], dg.AssetSpec]


class FiledgeTranslator:
    """Subclass this to change keys, groups, owners, tags or anything else."""

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """Returns the spec of one asset. If its key changes, the edges to it are updated."""
        return data.spec


def translate(graph: LineageGraph, get_spec: GetSpec) -> dict[AssetId, dg.AssetSpec]:
    keys = {id_: dg.AssetKey(key) for id_, key in graph.keys.items()}
    specs = {}
    for id_, asset in graph.assets.items():
        role, entry = id_[0], None if id_[0] == "source" else id_[1]
        specs[id_] = get_spec(AssetData(_default_spec(graph, asset, keys), role, entry))
    if moved := {keys[id_]: spec.key for id_, spec in specs.items() if spec.key != keys[id_]}:
        return {id_: _with_moved_deps(spec, moved) for id_, spec in specs.items()}
    return specs


def _default_spec(graph: LineageGraph, asset: AssetNode, keys: dict[AssetId, dg.AssetKey]) -> dg.AssetSpec:
    role, name = asset.id[:2]
    metadata = to_metadata(asset.metadata)
    entry = None if role == "source" else graph.entries[name].entry
    if entry and asset.code:
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            if link := _code_reference(asset.code, entry.dir):
                metadata["dagster/code_references"] = dg.CodeReferencesMetadataValue(code_references=[link])
    window = asset.expected_interval and max(asset.expected_interval, _SHORTEST_WINDOW)
    return dg.AssetSpec(
        keys[asset.id],
        deps=[keys[parent] for parent in (*asset.upstream, *graph.links.get(asset.id, ()))],
        description=markdown_text(asset.description),
        group_name="sources" if role == "source" else "_".join(filter(None, (identifier(name), asset.group))),
        kinds={_tag(kind) for kind in asset.kinds},
        tags={f"privacy/{_tag(tag)}": "" for tag in graph.tags.get(asset.id, ())},
        metadata=metadata,
        freshness_policy=dg.FreshnessPolicy.time_window(fail_window=window) if window else None,
    )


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
    return spec.replace_attributes(deps=[moved.get(dep.asset_key, dep) for dep in spec.deps])
