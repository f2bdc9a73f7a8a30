"""Recognises the checksum, ready and control files in a folder, by their names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from filedge_dagster.core.folder import FileInfo
from filedge_dagster.core.paths import natural_order
from filedge_dagster.readers.inference.proposal import Proposal, flow
from filedge_dagster.storage.companions import NameTemplate, split

_ROLES = {
    "checksum_file": (
        r"\.(sha(1|256|512)?|md5)(sums?)?(\.txt)?|\.(checksum|chk|hash)",
        r"(sha(1|256|512)|md5|check)_?sums?(\.(txt|md5|sha(1|256|512)))?",
    ),
    "ready_file": (
        r"\.(done|ok|ready|rdy|trg|trig|trigger|flag|flg|complete|eot|fin)",
        r"_?(success|ready|done|complete)(\.(txt|flag))?",
    ),
    "control_file": (r"\.(ctl|ctrl|control|cnt|count|toc)", r"_?control(\.(txt|ctl))?"),
}
"""For each key, the endings of a file named after its data file, and the names of one for a whole folder."""
_NAMES = {
    key: re.compile(rf"(?P<whole>{whole})|.+?(?P<end>{end})", re.I) for key, (end, whole) in _ROLES.items()
}


class FoundCompanion(NamedTuple):
    """One kind of companion file."""

    template: str
    paths: dict[str, str]
    """Each data file that has one, with its path."""


def is_companion(path: str) -> bool:
    name = split(path)[1]
    return any(pattern.fullmatch(name) for pattern in _NAMES.values())


def find_companions(data: Sequence[str], files: Mapping[str, FileInfo]) -> dict[str, FoundCompanion]:
    """Returns, by its config key, each kind of companion that some of the data files have."""
    found = {}
    for key, pattern in _NAMES.items():
        matches = {path: match for path in files if (match := pattern.fullmatch(split(path)[1]))}
        names = Counter(match["whole"] or f"{{}}{match['end']}" for match in matches.values())
        templates = [
            name.replace("{}", part) for name, _ in names.most_common(5) for part in ("{name}", "{stem}")
        ]
        kinds = [FoundCompanion(template, _paired(template, data, list(matches))) for template in templates]
        if (best := max(kinds, key=lambda kind: len(kind.paths), default=None)) and best.paths:
            found[key] = best
    return found


def _paired(template: str, data: Sequence[str], companions: Sequence[str]) -> dict[str, str]:
    index = NameTemplate(template)
    for path in companions:
        index.add(path)
    pairs = {path: index.find(path) for path in data}
    if not index.placeholder:
        # Spark puts one ready file above all the `key=value` folders of an export.
        pairs = {
            path: own or index.find(re.sub(r"(?:[^/]*=[^/]*/)+(?=[^/]*$)", "", path))
            for path, own in pairs.items()
        }
    return {path: companion for path, companion in pairs.items() if companion}


def companion_keys(data: Sequence[str], found: Mapping[str, FoundCompanion]) -> Proposal:
    """Returns the keys that make files wait, for the companions that all but the newest files have."""
    keys, ordered = Proposal(), sorted(data, key=natural_order)
    for key, (template, paths) in found.items():
        lacking = [path for path in ordered if path not in paths]
        are_newest = lacking == ordered[len(paths) :] and (len(lacking) <= len(paths) or "{" not in template)
        if not lacking or (are_newest and key != "checksum_file"):
            keys[key] = template
            if lacking:
                keys.comment(key, f"Some files have none yet, and will wait for it: {flow(lacking[:5])}.")
        else:
            prose = (
                f"Only {len(paths)} of {len(data)} files have such a companion. To make all wait for theirs:"
            )
            keys.comment("", f"{prose}\n{key}: {flow(template)}")
    if "{" not in keys.get("ready_file", "{") and _are_parts(ordered):
        keys["delivery"] = "folder"
        keys.comment(
            "delivery",
            "The files of each folder load together. If each folder is a whole snapshot, "
            "add write_mode: truncate.",
        )
    return keys


def _are_parts(paths: Sequence[str]) -> bool:
    """Whether each folder is one export, and not a growing landing folder with one ready file."""
    return all("/" in path for path in paths) or all(re.match(r"part[-_]?\d", split(p)[1]) for p in paths)
