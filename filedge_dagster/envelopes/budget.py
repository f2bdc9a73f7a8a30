"""Applies the limits to one landed file, across all its layers and members."""

from collections.abc import Callable

from filedge_dagster.core.compression import HIGHEST_RATIO, grows_too_much, growth_refusal
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits


class Budget:
    """Counts the bytes and entries that a file has expanded to. Raises `BadInput` past a limit."""

    def __init__(self, landed_size: int, limits: Limits) -> None:
        self.limits = limits
        self._landed_size = max(landed_size, 1)
        self._size = 0
        self._entries = 0

    def add_bytes(self, place: str, size: int, *, more_may_follow: bool = False) -> None:
        self._size += size
        if grows_too_much(self._landed_size, self._size, self.limits):
            ratio = self._size // self._landed_size + 1
            raise growth_refusal(
                place, self.limits, ratio * (HIGHEST_RATIO["bzip2"] if more_may_follow else 1)
            )

    def meter(self, place: str) -> Callable[[int], None]:
        """Returns a function that is told how far one layer has been read. Bytes read again count once."""
        added = 0

        def count(size: int) -> None:
            nonlocal added
            if size > added:
                self.add_bytes(place, size - added, more_may_follow=True)
                added = size

        return count

    def add_entries(self, place: str, count: int) -> None:
        self._entries += count
        if self._entries > self.limits.archive_members:
            raise self.too_many_entries(place)

    def too_many_entries(self, place: str) -> BadInput:
        enough = max(self._entries, 10 * self.limits.archive_members)  # The rest have not been counted.
        cause = f"more members than limits.archive_members ({self.limits.archive_members:,})"
        return BadInput(
            "limit_exceeded", f"{place}: {cause}. If you trust it, set limits.archive_members: {enough}"
        )

    def check_depth(self, place: str, depth: int) -> None:
        if depth > self.limits.wrapping_depth:
            cause = (
                f"more wrappings inside one another than limits.wrapping_depth ({self.limits.wrapping_depth})"
            )
            raise BadInput(
                "limit_exceeded", f"{place}: {cause}. If you trust it, set limits.wrapping_depth: 32"
            )
