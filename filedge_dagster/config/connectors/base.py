"""What the settings of every destination have in common."""

from abc import abstractmethod
from pathlib import Path
from typing import Self

from filedge_dagster.core.settings import SettingsModel


class ConnectorSettings(SettingsModel):
    """A subclass has a `type`, which is also the name of its package in `destinations` and of its extra."""

    @abstractmethod
    def table_address(self, name: str) -> tuple[object, ...]:
        """Returns a value that identifies a table, however its destination is spelled, without connecting."""

    def anchored(self, base: Path) -> Self:
        """This connector with its relative paths taken from `base`."""
        return self
