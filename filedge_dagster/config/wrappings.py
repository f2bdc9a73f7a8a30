"""The settings for what is around a file's rows: archives and encryption."""

from pydantic import Field

from filedge_dagster.core.settings import SettingsModel


class WrappingSettings(SettingsModel):
    """How a landed file is unwrapped."""

    members: str = Field(default="*", min_length=1, description="A glob over an archive's member names.")
