"""Asset keys: any text, made into parts that Dagster allows."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable

from filedge_dagster.ingest.atlas.outline import Id

Key = tuple[str, ...]
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_.-]")
_FIXED_ROLES = ("landed", "export", "manifest")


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
    _separate(keys, {id_: (re.sub(r"[.-]", "_", "__".join(key)),) for id_, key in executable.items()})
    return keys


def _separate(keys: dict[Id, Key], names: dict[Id, Key]) -> None:
    rivals = defaultdict(list)
    for id_, name in names.items():
        rivals[name].append(id_)
    for ids in rivals.values():
        if len(ids) > 1:
            first = min(ids, key=lambda id_: (id_[0] not in _FIXED_ROLES, keys[id_] != id_[1:], id_))
            stays = first[0] in _FIXED_ROLES or keys[first] == first[1:]
            for id_ in (id_ for id_ in ids if id_ != first or not stays):
                keys[id_] = (*keys[id_][:-1], f"{keys[id_][-1]}_{short_hash(*id_)}")
