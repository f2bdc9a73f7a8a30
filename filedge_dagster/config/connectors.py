"""Where tables are written."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from filedge_dagster.config.base import Model, anchor_path, anchor_sqlite_url


class Connector(Model):
    """A destination database."""

    type: Literal["duckdb", "sqlite", "postgres"] = "duckdb"
    path: str | None = None
    url: str | None = Field(default=None, repr=False)

    def anchored(self, base: Path) -> Self:
        """This connector with a relative file name taken from `base`."""
        path = self.path and anchor_path(self.path, base)
        return self.model_copy(update={"path": path, "url": self.url and anchor_sqlite_url(self.url, base)})
