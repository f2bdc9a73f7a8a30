"""The settings of the entries whose manifests describe work done elsewhere."""

from pathlib import Path
from typing import Self

from pydantic import Field

from filedge_dagster.config.columns import Encoding
from filedge_dagster.config.entries import Entry
from filedge_dagster.core.settings import anchor_path


class Precept(Entry):
    """A folder of Precept run manifests."""

    kind = "precept"


class Moose(Entry):
    """A Moose project with a lineage manifest."""

    kind = "moose"


class Corpus(Entry):
    """A folder of corpus ingestion manifests."""

    kind = "corpus"

    documents_dir: str | None = Field(
        default=None, description="Hash the documents whose `file://` URI lies in this local folder."
    )
    encoding: Encoding = Field(
        default=None, description="Of the CSV files that have no byte order mark. The default is UTF-8."
    )

    manifest_wait_seconds: float = Field(
        default=60, ge=0, description="How long a new CSV waits for its YAML, and a new YAML for its CSV."
    )

    def anchored(self, base: Path) -> Self:
        folder = self.documents_dir and anchor_path(self.documents_dir, base)
        return super().anchored(base).model_copy(update={"documents_dir": folder})
