"""The settings for what is around a file's rows: archives and encryption."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.core.settings import SettingsModel


class Pgp(SettingsModel):
    """The keys for PGP files. Each is `env:NAME` or `secrets:/path/to/file`."""

    key: str | None = Field(default=None, description="Your secret key, or several.")
    passphrase: str | None = Field(
        default=None, description="Unlocks the key, or a file that is encrypted with only a passphrase."
    )
    signer: str | None = Field(
        default=None, description="The sender's public key, or several. A file that none signed fails."
    )

    @field_validator("key", "passphrase", "signer")
    @classmethod
    def _is_a_reference(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"env:[A-Za-z_]\w*|secrets:/[^\0\n]+", value):
            raise ValueError("must be env:NAME, or secrets: and an absolute path; never the secret itself")
        return value

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.key or self.passphrase or self.signer):
            raise ValueError("needs key, passphrase or signer")
        return self


class WrappingSettings(SettingsModel):
    """How a landed file is unwrapped."""

    members: str = Field(default="*", min_length=1, description="A glob over an archive's member names.")
    pgp: Pgp | None = None

    @field_validator("members")
    @classmethod
    def _is_a_glob(cls, value: str) -> str:
        if any("**" in part and part != "**" for part in value.split("/")):
            raise ValueError("** must stand alone between slashes, as in data/**/*.csv")
        return value
