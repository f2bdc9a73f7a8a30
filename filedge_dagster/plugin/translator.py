"""How the graph's assets become Dagster's specs."""

import os
import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import dagster as dg

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.project import identifier
from filedge_dagster.core.folder import stays_inside
from filedge_dagster.lineage.joined import Atlas
from filedge_dagster.lineage.keys import clean, short_hash
from filedge_dagster.lineage.outline import Asset, Id
from filedge_dagster.plugin.metadata import markdown_text, plain_text, values

if TYPE_CHECKING:
    from filedge_dagster.manifests.moose import CodeRef

_TAG_LENGTH = 63
_SHORTEST_WINDOW = timedelta(minutes=1)  # Dagster allows no less.


@dataclass(frozen=True)
class AssetData:
    """What a translator is told about one asset."""

    spec: dg.AssetSpec
    """The default."""
    role: str
    """source, landed, export, table, workflow, write, database, node or manifest."""
    entry: str | None
    """None for a source, which several entries may share."""


class FiledgeTranslator:
    """Subclass this to change keys, groups, owners, tags or anything else."""

    def get_asset_spec(self, data: AssetData) -> dg.AssetSpec:
        """The spec of one asset. If its key changes, the assets that depend on it follow by themselves."""
        return data.spec


def translate(atlas: Atlas, translator: FiledgeTranslator) -> dict[Id, dg.AssetSpec]:
    keys = {id_: dg.AssetKey(key) for id_, key in atlas.keys.items()}
    specs = {}
    for id_, asset in atlas.assets.items():
        role, entry = id_[0], None if id_[0] == "source" else id_[1]
        specs[id_] = translator.get_asset_spec(AssetData(_default_spec(atlas, asset, keys), role, entry))
    if moved := {keys[id_]: spec.key for id_, spec in specs.items() if spec.key != keys[id_]}:
        return {id_: _following(spec, moved) for id_, spec in specs.items()}
    return specs


def _default_spec(atlas: Atlas, asset: Asset, keys: dict[Id, dg.AssetKey]) -> dg.AssetSpec:
    role, name = asset.id[:2]
    metadata = values(asset.metadata)
    entry = None if role == "source" else atlas.outlines[name].entry
    if entry and asset.code:
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            if reference := _code_reference(asset.code, entry.dir):
                metadata["dagster/code_references"] = dg.CodeReferencesMetadataValue(
                    code_references=[reference]
                )
    freshness = None
    if (
        isinstance(entry, Pipeline)
        and entry.expected_interval
        and role == ("table" if entry.dest_table else "landed")
    ):
        freshness = dg.FreshnessPolicy.time_window(fail_window=max(entry.expected_interval, _SHORTEST_WINDOW))
    return dg.AssetSpec(
        keys[asset.id],
        deps=[keys[parent] for parent in (*asset.upstream, *atlas.links.get(asset.id, ()))],
        description=markdown_text(asset.description),
        group_name="sources" if role == "source" else "_".join(filter(None, (identifier(name), asset.group))),
        kinds={_tag(kind) for kind in asset.kinds},
        tags={f"privacy/{_tag(tag)}": "" for tag in atlas.tags.get(asset.id, ())},
        metadata=metadata,
        freshness_policy=freshness,
    )


def _code_reference(code: "CodeRef", project: str) -> dg.UrlCodeReference | dg.LocalFileCodeReference | None:
    """A link to the repository if it names a host, or else to the file in a local project."""
    if url := code.url:
        return dg.UrlCodeReference(url=url, label=plain_text(code.path))
    if "://" in project or not stays_inside(code.path):
        return None
    return dg.LocalFileCodeReference(
        file_path=os.path.join(project, code.path), line_number=code.line, label=plain_text(code.path)
    )


def _tag(text: str) -> str:
    """One that loses letters, or its end, gets a hash, so that it stays apart from others."""
    tag = clean(text)
    return (
        tag if len(tag) <= _TAG_LENGTH and text.isascii() else f"{tag[: _TAG_LENGTH - 7]}_{short_hash(text)}"
    )


def _following(spec: dg.AssetSpec, moved: dict[dg.AssetKey, dg.AssetKey]) -> dg.AssetSpec:
    return spec.replace_attributes(deps=[moved.get(dep.asset_key, dep) for dep in spec.deps])
