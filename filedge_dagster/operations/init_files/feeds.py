"""Sorts the files of a folder, or the members of archives, into feeds that each need a pipeline."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from filedge_dagster.readers.inference.detect import DATA_ENDINGS, ending_of

MOST_KINDS = 200
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".pgp", ".gpg", ".asc")
_DOCUMENTATION = re.compile(
    r"(?i)(^|/)(read_?me|licen[cs]e|changelog|notes?)\b[^/]*(?<!\.csv)$|\.(md|pdf|sig|log)$"
)


class Layout(NamedTuple):
    """What tells the files of two feeds apart."""

    format: str
    names: frozenset[str]
    as_ndjson: "Layout | None" = None
    """For a JSON document on one line, its layout if that line is one record."""

    def resembles(self, other: "Layout") -> bool:
        """Whether the formats are equal, and more than half of the narrower one's columns are shared."""
        shared, fewer = len(self.names & other.names), min(len(self.names), len(other.names))
        if {self.format, other.format} == {"json", "ndjson"} and (line := self.as_ndjson or other.as_ndjson):
            return line.resembles(other if self.as_ndjson else self)
        return self.format == other.format and 2 * shared > fewer


@dataclass
class Feed:
    """Files that share a pipeline."""

    paths: list[str]
    pattern: str = "*"
    label: str = ""
    """What its names have in common, if there are several feeds."""


def split_feeds(
    paths: Sequence[str],
    layout_of: Callable[[str], Layout | None],
    selected_by: Callable[[str], set[str]],
    picky: bool = False,
) -> list[Feed]:
    """Returns the feeds, each with a glob for which `selected_by` gives just its files.

    Files that look like no data are in no feed. With `picky`, a glob names the files' ending if it can.
    """
    data = _likely_data(paths)
    kinds = defaultdict(list)
    for path in data:
        kinds[re.sub(r"\d+", "0", path)].append(path)
    groups = _grouped(list(kinds.values()), layout_of) if 1 < len(kinds) <= MOST_KINDS else [data]
    feeds = [_feed(group, selected_by, picky) for group in groups]
    if all(feeds):
        return [feed for feed in feeds if feed]
    if feed := _feed(data, selected_by, picky):
        return [feed]
    ending = Counter(map(ending_of, data)).most_common(1)[0][0]
    pattern = f"{'**/' * any('/' in path for path in data)}*{ending}"
    pattern += "*" * any(ending_of(path) == ending and not path.endswith(ending) for path in data)
    selected = selected_by(pattern)
    return [Feed([path for path in paths if path in selected], pattern)]


def _likely_data(paths: Sequence[str]) -> list[str]:
    """The files with the ending of a format or a wrapping and, if those are few, with the commonest one."""
    paths = [path for path in paths if not _DOCUMENTATION.search(path)] or paths
    endings = [ending_of(path).lower() for path in paths]
    known = {ending for ending in endings if ending in DATA_ENDINGS or ending in _ARCHIVES}
    if 2 * sum(ending in known for ending in endings) < len(paths):
        known.add(Counter(endings).most_common(1)[0][0])
    return [path for path, ending in zip(paths, endings, strict=True) if ending in known]


def _grouped(kinds: list[list[str]], layout_of: Callable[[str], Layout | None]) -> list[list[str]]:
    """Groups the kinds of name whose files have like columns. Unreadable files go by their ending."""
    groups: list[tuple[Layout, list[str]]] = []
    unread = []
    for paths in kinds:
        if (layout := next(filter(None, map(layout_of, paths[:3])), None)) is None:
            unread.append(paths)
        elif group := next((found for other, found in groups if layout.resembles(other)), None):
            group += paths
        else:
            groups.append((layout, list(paths)))
    if not groups:
        return [[path for paths in unread for path in paths]]
    largest = sorted((found for _, found in groups), key=len, reverse=True)
    for paths in unread:
        ending = ending_of(paths[0]).lower()
        alike = [group for group in largest if any(ending_of(path).lower() == ending for path in group)]
        closest = max(alike, key=lambda group: len(_shared_start([*group, *paths])), default=None)
        if closest is not None:
            closest += paths
    return [found for _, found in groups]


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071


def _feed(paths: list[str], selected_by: Callable[[str], set[str]], picky: bool) -> Feed | None:
    patterns = _patterns(paths)
    for pattern, label in sorted(patterns, key=lambda each: picky and "." not in each[0]):
        if ("**" not in pattern.replace("**/", "")) and selected_by(pattern) == set(paths):
            return Feed(paths, pattern, label)
    return None


def _patterns(paths: list[str]) -> Iterator[tuple[str, str]]:
    """Yields globs that may fit these paths, the loosest first, each with a word for what it selects."""
    names = [path.rpartition("/")[2] for path in paths]
    anywhere = "**/" * any("/" in path for path in paths)
    ending = ending_of(names[0])
    tail = ending + "*" * any(not name.endswith(ending) for name in names)
    start = re.split(r"\d", _shared_start(names))[0]
    end = re.split(r"\d", _shared_start([name.partition(".")[0][::-1] for name in names]))[0][::-1]
    folder = re.split(r"[^/]*=", _shared_start(paths))[0].rpartition("/")[0]
    label = folder.rpartition("/")[2] or start.partition(".")[0] or end or ending
    start, end, folder = (re.sub(r"([*?\[])", r"[\1]", text) for text in (start, end, folder))
    below = f"{folder}/**/" if folder else anywhere
    yield f"{anywhere}*", ""
    yield f"{anywhere}*{tail}", label
    yield f"{below}*", label
    yield f"{below}*{tail}", label
    stem = start.partition(".")[0]
    for middle in (f"{stem}*", f"{stem}[0-9]*", f"*{end}", f"{stem}*{end}", stem):
        yield f"{below}{middle}{tail}", stem or end or label
    yield f"{below}{stem}*", stem
    endings = {ending_of(name)[1:] for name in names}
    if len({*map(len, endings)}) == 1 and all(map(str.isalnum, endings)):
        # A glob has no alternatives, so `.csv` beside `.zip` takes a set of letters for each place.
        letters = "".join(f"[{''.join(sorted(set(place)))}]" for place in zip(*endings, strict=True))
        yield f"{below}*.{letters}", label
        yield f"{below}*.{letters}*", label
