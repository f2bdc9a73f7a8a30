"""The settings for the files that a sender puts beside a data file: checksum, ready and control files."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from filedge_dagster.config.patterns import Regex, group_names, is_claim, summed_dests
from filedge_dagster.core.settings import SettingsModel

PLACEHOLDER = re.compile(r"\{(name|stem)\}")


class CompanionSettings(SettingsModel):
    """The files that a sender puts beside a data file."""

    checksum_file: str | None = Field(
        default=None, description="A name such as `{name}.sha256` or `SHA256SUMS`. The file waits for it."
    )
    ready_file: str | None = Field(
        default=None, description="A name such as `{stem}.done` or `_SUCCESS`. The file waits for it."
    )
    control_file: str | None = Field(
        default=None, description="A name such as `{stem}.ctl`. The file waits for it."
    )
    control_record: Regex = Field(
        default=None,
        description=(
            "Is searched for in the control file. Groups: `record_count`, `line_count`, `sum_<dest>`."
        ),
    )
    delivery: Literal["file", "folder"] = Field(
        default="file", description="`folder` makes the files of one folder one delivery."
    )

    @field_validator("checksum_file", "ready_file", "control_file")
    @classmethod
    def _is_a_name(cls, value: str | None) -> str | None:
        if value is None:
            return None
        literal = PLACEHOLDER.sub("", value, count=1)
        if "/" in value or "*" in value:
            raise ValueError("must be a name in the data file's own folder, such as '{stem}.done'")
        if "{" in literal or "}" in literal:
            raise ValueError("may hold {name} or {stem}, once, and no other braces")
        if not literal.strip("."):
            raise ValueError("needs text of its own, as '{stem}.done' has")
        return value

    @field_validator("control_record")
    @classmethod
    def _claims_something(cls, value: str | None) -> str | None:
        if value and not any(map(is_claim, group_names(value))):
            raise ValueError("needs a group named record_count, line_count or sum_<dest>")
        return value

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.control_file) != bool(self.control_record):
            raise ValueError("control_file and control_record need each other")
        if self.delivery == "folder" and not self.ready_file:
            raise ValueError(
                "delivery: folder needs a ready_file, such as _SUCCESS, to tell that it is whole"
            )
        return self

    @property
    def waits_for_companions(self) -> bool:
        return bool(self.ready_file or self.checksum_file or self.control_file)

    @property
    def control_totals(self) -> tuple[str, ...]:
        """The dests of the columns whose sums a control file claims."""
        return summed_dests(self.control_record)

    @property
    def control_counts_lines(self) -> bool:
        return "line_count" in group_names(self.control_record)
