"""The settings of a Rivet entry."""

from typing import Literal

from pydantic import Field

from filedge_dagster.config.entries import LoadingEntry


class Rivet(LoadingEntry):
    """The prefix that one Rivet export writes to."""

    kind = "rivet"

    keyset: Literal["replace", "add"] | None = Field(
        default=None, description="Whether a keyset run is a whole copy, or `keyset_incremental`."
    )
    keys: tuple[str, ...] | None = Field(
        default=None, description="Keep one row for each value of these columns. `[]` keeps every version."
    )
    manifest_wait_seconds: float = Field(
        default=60, ge=0, description="How long a sensor waits for `_SUCCESS` after a manifest."
    )
