"""The settings for what is around a file's rows: archives, encryption and companion files."""

from typing import Literal

from pydantic import Field

from filedge_dagster.core.settings import SettingsModel


class WrappingSettings(SettingsModel):
    """How a landed file is unwrapped."""

    members: str = Field(default="*", min_length=1, description="A glob over an archive's member names.")


class CompanionSettings(SettingsModel):
    """The files that a sender puts beside a data file."""

    delivery: Literal["file", "folder"] = Field(
        default="file", description="`folder` makes the files of one folder one delivery."
    )
