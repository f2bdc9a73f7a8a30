"""The settings for the files that a sender puts beside a data file: checksum, ready and control files."""

from typing import Literal

from pydantic import Field

from filedge_dagster.core.settings import SettingsModel


class CompanionSettings(SettingsModel):
    """The files that a sender puts beside a data file."""

    delivery: Literal["file", "folder"] = Field(
        default="file", description="`folder` makes the files of one folder one delivery."
    )
