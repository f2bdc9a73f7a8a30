"""Turns the names in configs and manifests into asset keys that Dagster allows."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from filedge_dagster.core.errors import ConfigError
from filedge_dagster.lineage.assets import EXTERNAL_ROLES, AssetId

Key = tuple[str, ...]
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_.-]")
_FIXED_ROLES = ("landed", "export", "manifest")
_CHECKS = ("verified", "privacy")


def clean(text: str) -> str:
    return _FORBIDDEN.sub("_", text) or "_"


def output_name(key: Iterable[str]) -> str:
    return re.sub(r"[.-]", "_", "__".join(key))


def short_hash(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:6]


def assign_keys(ids: Iterable[AssetId], chosen: Mapping[AssetId, Key]) -> dict[AssetId, Key]:
    """Returns each asset's key, which is the one in `chosen` if it has one there.

    Of keys that collide, one that needed no cleaning stays; others get a hash.
    """
    keys = {id_: tuple(map(clean, id_[1:])) for id_ in ids if id_ not in chosen}
    _separate(keys, dict(keys))
    # The outputs of a step must have different names too, both those of assets and those of checks.
    executable = {id_: key for id_, key in keys.items() if id_[0] not in EXTERNAL_ROLES}
    names = {id_: output_name(key) for id_, key in executable.items()}
    _separate(keys, names)
    checks = {f"{name}_{check}" for name in names.values() for check in _CHECKS}
    for id_ in (id_ for id_, name in names.items() if name in checks):
        keys[id_] = _hashed(keys[id_], id_)
    holders = {key: id_ for id_, key in keys.items()} if chosen else {}
    for id_, key in chosen.items():
        if holder := holders.get(key):
            if holder[0] in (*_FIXED_ROLES, "table"):
                cause = f"asset_key: {'/'.join(key)!r} is the key of an asset of {holder[1]} too"
                raise ConfigError("invalid_config", f"{id_[1]}: {cause}. Choose another")
            keys[holder] = _hashed(key, holder)  # A manifest named it, and no manifest may fail the location.
        holders[key], keys[id_] = id_, key
    return keys


def _hashed(key: Key, id_: AssetId) -> Key:
    return *key[:-1], f"{key[-1]}_{short_hash(*id_)}"


def _separate(keys: dict[AssetId, Key], names: Mapping[AssetId, Key | str]) -> None:
    by_name = defaultdict(list)
    for id_, name in names.items():
        by_name[name].append(id_)
    for ids in by_name.values():
        if len(ids) > 1:
            first = min(ids, key=lambda id_: (id_[0] not in _FIXED_ROLES, keys[id_][1:] != id_[2:], id_))
            stays = first[0] in _FIXED_ROLES or keys[first][1:] == first[2:]
            for id_ in (id_ for id_ in ids if id_ != first or not stays):
                keys[id_] = _hashed(keys[id_], id_)
