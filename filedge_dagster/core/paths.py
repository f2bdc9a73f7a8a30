"""Sorts paths in natural order, and recognises those of redrop files."""

import re

_DIGITS = re.compile(r"(\d+)", re.ASCII)
REDROP_NAME = re.compile(r"(?:-[0-9a-f]{8})?\.([0-9a-f]{12})\.redrop\.ndjson(?:\.gz|\.zst)?$")
"""The end of a redrop file's name: a digest of the member's name, if any, and the start of the file's hash.
"""


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key under which `day9` comes before `day10`."""
    parts = _DIGITS.split(path.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def is_redrop(path: str) -> bool:
    """Whether a file has the name that `redrop-quarantine` gave it."""
    return ".redrop." in path and bool(REDROP_NAME.search(path))
