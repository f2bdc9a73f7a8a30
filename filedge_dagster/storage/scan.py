"""Selects the data files in a listing, and tells whether they have stopped changing."""

import fnmatch
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from filedge_dagster.config.companions import CompanionSettings
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.folder import FileInfo, Folder, Listing
from filedge_dagster.core.paths import is_redrop
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.storage.companions import CompanionIndex, split

_TEMPORARY = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_HIDDEN = (".", "_", "~$")


@dataclass(frozen=True)
class FolderScan:
    """A folder's listing, sorted by a `file_pattern` into deliveries and the rest."""

    files: Mapping[str, FileInfo]
    """Everything listed, companions included. A folder delivery has an entry that sums up its parts."""
    paths: list[str]
    """The deliveries: data files, or folders, whose paths end in `/`."""
    orphans: Mapping[str, str]
    """Data files that are absent, each with its sidecar or other companion that is there."""
    unscanned: list[str]
    unsafe_links: list[str]
    companions: CompanionIndex
    parts: Mapping[str, list[str]]
    """The data files of each folder delivery, sorted."""
    settle_at_least: float | None = 0
    """See `Folder.settle_at_least`."""

    def sidecar(self, path: str) -> FileInfo | None:
        return self.files.get(path.removesuffix("/") + SIDECAR_SUFFIX)

    def claiming(self, path: str) -> list[str]:
        """Returns the companions that claim something about a delivery or its parts, but for its sidecar."""
        found = self.companions.of(path).claiming
        for part in self.parts.get(path, ()):
            found += self.companions.of(part).unasked
            found += [part + SIDECAR_SUFFIX] if self.sidecar(part) else []
        return found


def scan(
    folder: Folder,
    pattern: str,
    settings: CompanionSettings | None = None,
    without: Callable[[Listing], Listing] | None = None,
) -> FolderScan:
    """Lists a folder and sorts its files. `without` takes out of the listing what is not to be seen."""
    pattern = delivery_pattern(pattern, settings)
    listing = folder.list(None if "**" in pattern else pattern.count("/") + 1)
    found = sort_listing(without(listing) if without else listing, pattern, settings)
    return replace(found, settle_at_least=folder.settle_at_least)


def sort_listing(listing: Listing, pattern: str, settings: CompanionSettings | None) -> FolderScan:
    wanted = matcher(delivery_pattern(pattern, settings))
    files, paths, orphans, parts = listing.files, [], {}, {}
    companions = CompanionIndex(files, settings)
    for path in [path for path in files if path not in companions.paths] if companions.paths else files:
        if path.endswith(SIDECAR_SUFFIX):
            if (data := path[: -len(SIDECAR_SUFFIX)]) not in files and wanted(data):
                orphans[data] = path
        elif wanted(path):
            paths.append(path)
    if absent := {data: path for data, path in companions.announced() if data not in files and wanted(data)}:
        used = {companion for path in paths for companion in companions.of(path).all}
        orphans = {data: path for data, path in absent.items() if path not in used} | orphans
    if settings and settings.delivery == "folder":
        redrops = set(filter(is_redrop, paths))  # Each is a delivery of its own.
        parts = _group_parts(set(paths) - redrops, companions, settings)
        files = {**files, **{path: _sum_up(found, files) for path, found in parts.items()}}
        paths, orphans = [*parts, *sorted(redrops)], {}
    unscanned = sorted(path for path in listing.unscanned if not is_hidden(path) and path != "lost+found")
    unsafe_links = sorted(filter(wanted, listing.unsafe_links))
    return FolderScan(files, paths, orphans, unscanned, unsafe_links, companions, parts)


def delivery_pattern(pattern: str, settings: CompanionSettings | None) -> str:
    """Returns the pattern of the data files. Under `delivery: folder`, a bare name fits at any depth."""
    is_bare = "/" not in pattern and "**" not in pattern
    return f"**/{pattern}" if is_bare and settings and settings.delivery == "folder" else pattern


def _group_parts(
    paths: Iterable[str], companions: CompanionIndex, settings: CompanionSettings
) -> dict[str, list[str]]:
    """Groups data files by folder.

    A `key=value` folder without a ready file is part of the one above, unless a column takes its value.
    Snapshots are never split, since each piece would replace the one before.
    """

    @cache
    def delivery_of(folder: str) -> str:
        above, name = split(folder.rstrip("/"))
        ready = companions.ready_for(folder) if "=" in name else None
        is_announced_above = ready and ready == companions.ready_for(above or "./")
        return (
            delivery_of(above)
            if is_announced_above and not _fills_a_column(name, settings)
            else folder or "./"
        )

    parts = defaultdict(list)
    for path in sorted(paths):
        if not path.endswith(".crc"):
            parts[delivery_of(split(path)[0])].append(path)
    return dict(parts)


def _fills_a_column(folder: str, settings: CompanionSettings) -> bool:
    if not isinstance(settings, Pipeline) or settings.write_mode == "truncate":
        return False
    key = folder.partition("=")[0]
    return f"{key}=" in (settings.path_regex or "") or any(
        key.lower() in map(str.lower, (c.source, *c.aliases)) for c in settings.columns_from("path")
    )


def _sum_up(parts: list[str], files: Mapping[str, FileInfo]) -> FileInfo:
    sizes, modified, arrived, signatures = zip(*(files[path] for path in parts), strict=True)
    signature = hashlib.sha256(ascii((parts, signatures)).encode()).hexdigest()[:32]
    return FileInfo(sum(sizes), max(modified), max(arrived), signature)


def matcher(pattern: str) -> Callable[[str], bool]:
    """Returns a test of whether a relative path is a data file under a `file_pattern`."""
    parts = pattern.split("/")
    expression = "".join(_translate(part, last=n == len(parts)) for n, part in enumerate(parts, 1))
    matches = re.compile(expression, re.DOTALL).fullmatch
    # A folder that the pattern spells out is wanted even if its name starts with `_`.
    spelt_out = len(pattern[: re.split(r"[*?\[]", pattern)[0].rfind("/") + 1])
    everything = pattern == "*"

    def wanted(path: str) -> bool:
        if is_hidden(path[spelt_out:]) or path[-11:].lower().endswith(_TEMPORARY):
            return False
        return "/" not in path if everything else matches(path) is not None

    return wanted


def seconds_to_settle(infos: Iterable[FileInfo | None], settle_seconds: float, unknown: float = 0) -> float:
    """Returns how long it is until all these files have been unchanged for `settle_seconds`.

    For a modification time in the future, the inode's change time is used. If that is in the future too, the
    wait is `unknown`.
    """
    now = time.time()
    changes = (info.modified if info.modified <= now else info.arrived for info in infos if info)
    return max([0.0, *(settle_seconds - (now - at) if at <= now else unknown for at in changes)])


def is_hidden(path: str) -> bool:
    return path.startswith(_HIDDEN) or ("/" in path and any(p.startswith(_HIDDEN) for p in path.split("/")))


def _translate(part: str, last: bool) -> str:
    if part == "**":
        return ".+" if last else "(?:[^/]+/)*"
    pieces = []
    for piece in re.findall(r"\*+|\?|\[!?\]?[^\]]*\]|.", part, re.DOTALL):
        if piece.startswith("*"):
            pieces.append(".*" if len(piece) > 1 else "[^/]*")
        else:
            pieces.append("(?!/)" + fnmatch.translate(piece)[:-2] if piece[0] in "?[" else re.escape(piece))
    return "".join(pieces) + ("" if last else "/")
