"""The settings that move loaded files out of the landing folder."""

from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from filedge_dagster.config.durations import Duration, parse_duration
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.settings import SettingsModel, anchor_path


class AfterLoad(SettingsModel):
    """Where loaded files go, and when."""

    move_to: str = Field(min_length=1, description="The archive: a path, or a URL such as `s3://…`.")
    after: Duration = Field(default="0s", description="How long a loaded file stays, such as `7d`.")
    storage_options: dict[str, Any] | None = Field(
        default=None,
        repr=False,
        description="Passed to fsspec. The default is the pipeline's, if `dir` is in the same kind of store.",
    )

    @property
    def delay(self) -> timedelta:
        return parse_duration(self.after)

    def anchored(self, base: Path, landing: str, storage_options: dict[str, Any]) -> Self:
        """Returns these settings completed for a pipeline whose folder is `landing`."""
        move_to = anchor_path(self.move_to, base).rstrip("/")
        if f"{landing.rstrip('/')}/".startswith(f"{move_to}/"):
            cause = "after_load.move_to is the pipeline's dir, or lies above it. Give it a folder of its own"
            raise ConfigError("invalid_config", cause)
        is_same_store = _store_of(move_to) == _store_of(landing)
        inherits = self.storage_options is None and is_same_store
        options = storage_options if inherits else self.storage_options
        return self.model_copy(update={"move_to": move_to, "storage_options": options})


def _store_of(location: str) -> str:
    """Returns a URL's scheme and, for a server, its address, since one's password must not go to another."""
    scheme, _, rest = location.partition("://")
    return f"{scheme} {rest.partition('/')[0]}" if scheme in ("sftp", "ssh", "ftp") else scheme
