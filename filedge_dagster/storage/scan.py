"""Selects the data files in a listing, and tells whether they have stopped changing."""

import fnmatch
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from filedge_dagster.core.folder import FileInfo, Folder
from filedge_dagster.core.provenance import SIDECAR_SUFFIX

_TEMPORARY = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_HIDDEN = (".", "_", "~$")


@dataclass(frozen=True)
class FolderScan:
    """A folder's listing, sorted by a `file_pattern` into data files and the rest."""

    files: Mapping[str, FileInfo]
    """Everything listed, sidecars included."""
    paths: list[str]
    """The data files."""
    orphans: list[str]
    """Data files that are absent though their sidecar is there."""
    unscanned: list[str]
    unsafe_links: list[str]

    def sidecar(self, path: str) -> FileInfo | None:
        return self.files.get(path + SIDECAR_SUFFIX)


def scan(folder: Folder, pattern: str) -> FolderScan:
    listing = folder.list(None if "**" in pattern else pattern.count("/") + 1)
    wanted = matcher(pattern)
    files, paths, orphans = listing.files, [], []
    for path in files:
        if path.endswith(SIDECAR_SUFFIX):
            if (data := path[: -len(SIDECAR_SUFFIX)]) not in files and wanted(data):
                orphans.append(data)
        elif wanted(path):
            paths.append(path)
    unscanned = sorted(path for path in listing.unscanned if not is_hidden(path) and path != "lost+found")
    return FolderScan(files, paths, orphans, unscanned, sorted(filter(wanted, listing.unsafe_links)))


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
