"""The rule that every load shares: once a write has failed, it takes no more."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from filedge_dagster.destinations.contract import Load

Backend = TypeVar("Backend")


class GuardedLoad(Load, Generic[Backend]):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._is_usable = True

    @contextmanager
    def _writing(self) -> Iterator[Backend]:
        """Yields what is written to. After an error in the block, the load can only be abandoned."""
        if not self._is_usable:
            raise RuntimeError("this load has failed or ended")
        try:
            yield self._backend
        except BaseException:
            self._is_usable = False
            raise
