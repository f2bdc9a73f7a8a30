"""Decides, by their names, which members of an archive or a folder are data."""

import re
from functools import cached_property

from filedge_dagster.core.provenance import SIDECAR_SUFFIX

_WRAPPING_ENDINGS = r"(?:\.(?:gz|gzip|bz2|xz|zst|zstd|pgp|gpg|asc)){0,8}"
_ARCHIVE = re.compile(rf"\.(?:zip|tar|tgz|tbz2?|txz|tzst|7z|rar){_WRAPPING_ENDINGS}\Z", re.IGNORECASE)
_CHECKSUMS = re.compile(r"(?is).*\.(?:sha256|sha512|sha1|md5)|(?:sha256|sha512|sha1|md5)sums(?:\.txt)?")
_NO_DATA = re.compile(rf"(?is).*{re.escape(SIDECAR_SUFFIX)}|_SUCCESS|Thumbs\.db|desktop\.ini|~\$.*")


def normalized(name: str) -> str:
    """Returns a member's name without `./`, empty folder names and NUL, which no database stores."""
    return "/".join(part for part in name.replace("\0", "\\x00").split("/") if part not in ("", "."))


def is_passed_over(name: str, size: int) -> bool:
    """Whether a member is hidden, or is a sidecar or a ready file."""
    *_, base = parts = name.split("/")
    is_hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in parts)
    return is_hidden or bool(_NO_DATA.fullmatch(base)) or (size == 0 and base.lower().endswith(".done"))


def looks_like_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def is_checksum_file(name: str) -> bool:
    return bool(_CHECKSUMS.fullmatch(name.rpartition("/")[2]))


class MemberGlob:
    """The `members` setting. An archive inside an archive counts as a folder."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def matches(self, name: str) -> bool:
        """Whether a name matches in any letter case, with or without endings such as `.gz` and `.pgp`."""
        return self.pattern == "*" or bool(self._regex.match(name))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        from fsspec.utils import glob_translate

        pattern = self.pattern.removeprefix("./")
        pattern = pattern.lstrip("/") if "/" in self.pattern else f"**/{pattern}"
        inside = "(?:/.*)?" if looks_like_archive(pattern) else ""  # `*.zip` means what those archives hold.
        body = re.sub(r"\\[Zz]\Z", "", glob_translate(pattern))
        return re.compile(rf"{body}{_WRAPPING_ENDINGS}{inside}\Z", re.IGNORECASE)
