"""Sorts paths in natural order."""

import re

_DIGITS = re.compile(r"(\d+)", re.ASCII)


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key under which `day9` comes before `day10`."""
    parts = _DIGITS.split(path.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path
