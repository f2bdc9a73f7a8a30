"""Asset keys: any text, made into parts that Dagster allows."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from filedge_dagster.lineage.outline import Id

Key = tuple[str, ...]
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_.-]")
_FIXED_ROLES = ("landed", "export", "manifest")
_CHECKS = ("verified", "privacy")


def clean(text: str) -> str:
    return _FORBIDDEN.sub("_", text) or "_"


def short_hash(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:6]


def assign_keys(ids: Iterable[Id]) -> dict[Id, Key]:
    """Where keys would collide, one that needed no cleaning stays, and the others get a short hash."""
    keys = {id_: tuple(map(clean, id_[1:])) for id_ in ids}
    _separate(keys, dict(keys))
    # Dagster names the outputs of a step after their keys, with `_` for `-` and `.`.
    executable = {id_: key for id_, key in keys.items() if id_[0] not in ("source", "node")}
    names = {id_: re.sub(r"[.-]", "_", "__".join(key)) for id_, key in executable.items()}
    _separate(keys, names)
    # And the outputs of checks after their asset and their name.
    checks = {f"{name}_{check}" for name in names.values() for check in _CHECKS}
    for id_ in (id_ for id_, name in names.items() if name in checks):
        keys[id_] = _hashed(keys[id_], id_)
    return keys


def _hashed(key: Key, id_: Id) -> Key:
    return *key[:-1], f"{key[-1]}_{short_hash(*id_)}"


def _separate(keys: dict[Id, Key], names: Mapping[Id, Key | str]) -> None:
    rivals = defaultdict(list)
    for id_, name in names.items():
        rivals[name].append(id_)
    for ids in rivals.values():
        if len(ids) > 1:
            first = min(ids, key=lambda id_: (id_[0] not in _FIXED_ROLES, keys[id_][1:] != id_[2:], id_))
            stays = first[0] in _FIXED_ROLES or keys[first][1:] == first[2:]
            for id_ in (id_ for id_ in ids if id_ != first or not stays):
                keys[id_] = _hashed(keys[id_], id_)
