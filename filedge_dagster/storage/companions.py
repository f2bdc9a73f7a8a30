"""Tells, by name alone, which listed files are checksum, ready or control files, and whose they are."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from filedge_dagster.config.companions import PLACEHOLDER, CompanionSettings
from filedge_dagster.core.folder import FileInfo
from filedge_dagster.core.paths import is_redrop

_CHECKSUM_SUFFIXES = (".sha256", ".sha512", ".sha1", ".md5")
_SUFFIXES = tuple(spell(end) for end in (*_CHECKSUM_SUFFIXES, ".done") for spell in (str, str.upper))
_WRAPPING = re.compile(r"(.+)\.(gz|gzip|bz2|xz|zst|zstd|zip|tar|tgz|pgp|gpg|asc)", re.IGNORECASE | re.DOTALL)
_EXTENSION = re.compile(r"(.+)\.[a-z][a-z0-9]{0,7}", re.IGNORECASE | re.DOTALL)


class Companions(NamedTuple):
    """The listed companions of one delivery, by path."""

    checksum: str | None = None
    control: str | None = None
    ready: str | None = None
    unasked: tuple[str, ...] = ()
    """The checksum files that no key names."""
    done: tuple[str, ...] = ()
    """The empty `.done` files that no key names."""

    @property
    def claiming(self) -> list[str]:
        return [path for path in (self.checksum, self.control, *self.unasked) if path]

    @property
    def all(self) -> list[str]:
        return list(dict.fromkeys([*self.claiming, *filter(None, [self.ready]), *self.done]))


class NameTemplate:
    """A name such as `{stem}.done`. Its own text matches in either case."""

    def __init__(self, template: str) -> None:
        pieces: list[str] = [*PLACEHOLDER.split(template), "", ""]
        self._before, self.placeholder, self._after = pieces[:3]
        variable = "(.+)" if self.placeholder else "()"
        expression = re.escape(self._before) + variable + re.escape(self._after)
        self._matches = re.compile(expression, re.IGNORECASE | re.DOTALL).fullmatch
        self.listed: dict[tuple[str, str], str] = {}
        """The paths that fit, by their folders and what stands for the placeholder."""

    def add(self, path: str) -> bool:
        """Notes a listed path if it fits, and returns whether it does."""
        folder, name = split(path)
        if found := self._matches(name):
            self.listed[folder, found[1]] = path
        return found is not None

    def find(self, path: str) -> str | None:
        """Returns the listed companion of a file. A folder's lies in it or, if named after it, beside it."""
        parent, name = split(path.rstrip("/"))
        folders = [folder_prefix(path), *[parent] * bool(self.placeholder)] if path[-1] == "/" else [parent]
        keys = ((folder, value) for folder in folders for value in self._values(name))
        return next((self.listed[key] for key in keys if key in self.listed), None)

    def expected(self, path: str) -> str:
        """Returns the name that a file's companion should have."""
        return self._before + self._values(split(path.rstrip("/"))[1])[-1] + self._after

    def _values(self, name: str) -> list[str]:
        return stems(name) if self.placeholder == "stem" else [name if self.placeholder else ""]


class CompanionIndex:
    """The companions among a listing's files."""

    def __init__(self, files: Mapping[str, FileInfo], settings: CompanionSettings | None) -> None:
        keys = settings and (settings.checksum_file, settings.control_file, settings.ready_file)
        self.checksum, self.control, self.ready = self._templates = [
            NameTemplate(key) if key else None for key in keys or (None, None, None)
        ]
        self.paths: set[str] = set()
        """Every file that is a companion, whether or not its data file is there."""
        self.unasked: dict[str, list[str]] = defaultdict(list)
        """The checksum files that end in an algorithm's name, by the path that is left without it."""
        self._done: dict[str, str] = {}
        self._files = files
        for template in filter(None, self._templates):
            self.paths.update(filter(template.add, files))
        for path in sorted([path for path in files if path.endswith(_SUFFIXES)]):
            subject, _, suffix = path.rpartition(".")
            if suffix.lower() != "done":
                self.unasked[subject].append(path)
                self.paths.add(path)
            elif not files[path].size:
                self._done[subject] = path
                self.paths.add(path)

    def of(self, path: str) -> Companions:
        """Returns the companions of a data file, or of a folder, whose path ends in `/`."""
        if not self.paths:
            return Companions()
        if is_redrop(path):
            return Companions(unasked=tuple(self.unasked.get(path, ())))
        checksum, control = (t.find(path) if t else None for t in (self.checksum, self.control))
        folder, name = split(path)
        # `a.csv.md5` describes what is inside `a.csv.gz`, unless there is an `a.csv` too.
        inside = (folder + inner for inner in unwrapped_names(name) if folder + inner not in self._files)
        unasked = tuple(p for each in (path, *inside) for p in self.unasked.get(each, ()) if p != checksum)
        subjects = (path, *(folder + stem for stem in stems(name))) if self._done else ()
        return Companions(
            checksum,
            control,
            self.ready_for(path),
            unasked,
            tuple(filter(None, map(self._done.get, subjects))),
        )

    def ready_for(self, path: str) -> str | None:
        """Returns a delivery's ready file. A `key=value` folder may use that of the folder above."""
        if not self.ready:
            return None
        if (found := self.ready.find(path)) or not path.endswith("/"):
            return found
        above, name = split(path[:-1])
        return self.ready_for(above or "./") if "=" in name else None

    def missing(self, path: str) -> list[str]:
        """Returns the names of the companions that keys ask for, and that are not there."""
        if is_redrop(path):
            return []  # The sender's keys say nothing about rows that were mended here.
        own = self.of(path)
        pairs = zip(self._templates, (own.checksum, own.control, own.ready), strict=True)
        return [template.expected(path) for template, found in pairs if template and not found]

    def announced(self) -> Iterator[tuple[str, str]]:
        """Yields each companion that spells out its data file's whole name, after that file's path."""
        for subject, paths in self.unasked.items():
            if _EXTENSION.fullmatch(split(subject)[1]):
                yield subject, paths[0]
        for template in filter(None, self._templates):
            if template.placeholder == "name":
                yield from ((folder + name, path) for (folder, name), path in template.listed.items())


def split(path: str) -> tuple[str, str]:
    """Returns a path's folder, which is empty or ends in `/`, and its name."""
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def folder_prefix(delivery: str) -> str:
    """Returns what the paths in a folder delivery start with. `./` is the landing folder itself."""
    return delivery.removeprefix("./")


def unwrapped_names(name: str) -> list[str]:
    """Returns what is left of a name as each wrapping's ending is taken off: `a.csv` for `a.csv.gz`."""
    names = []
    while found := _WRAPPING.fullmatch(name):
        names.append(name := found[1])
    return names


def stems(name: str) -> list[str]:
    """Returns what `{stem}` may stand for, longest first: `a.csv` and `a` for `a.csv.gz`."""
    if not (found := unwrapped_names(name)):
        return [name.rpartition(".")[0] or name]
    return found + ([plain[1]] if (plain := _EXTENSION.fullmatch(found[-1])) else [])
