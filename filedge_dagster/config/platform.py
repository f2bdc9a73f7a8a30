"""The settings that place an entry in a Dagster platform. They never change what is loaded.

Each is checked by Dagster's own rule, so that a wrong one is named when the project file is read.
"""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from filedge_dagster.config.variables import DeferringModel
from filedge_dagster.core.settings import SettingsModel

SensorStatus = Literal["running", "stopped"]
_WORD = "[A-Za-z0-9_.-]"
_WORD_HELP = "letters, digits, `_`, `.` and `-`"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{value!r} is not {expected}")
        return value

    return AfterValidator(check)


def _joined(value: Any) -> Any:
    """Accepts a key that is given as a list of its parts, or as Dagster's `AssetKey`."""
    parts = getattr(value, "path", value)
    return "/".join(parts) if isinstance(parts, list) and all(isinstance(p, str) for p in parts) else value


def _as_text(value: Any) -> Any:
    """Accepts what YAML reads from `tier: 1`, `critical: true` and `pii:`."""
    return "" if value is None else str(value).lower() if isinstance(value, int | float) else value


KeyText = Annotated[str, BeforeValidator(_joined, json_schema_input_type=str | list[str])]
_AssetKey = Annotated[
    KeyText, _matching(f"{_WORD}+(/{_WORD}+)*", f"an asset key: {_WORD_HELP}, with `/` between its parts")
]
_Owner = Annotated[
    str, _matching(r"team:.+|\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", "an email address, or team:NAME")
]
_Group = Annotated[
    str, _matching(r"\w+(/\w+)*", "a group name: letters, digits and `_`, with `/` for a subgroup")
]
_Pool = Annotated[str, _matching(r"\S+", "a pool name, which has no spaces")]
_TagKey = Annotated[
    str,
    _matching(f"({_WORD}{{1,63}}/)?{_WORD}{{1,63}}", f"a tag's key: up to 63 {_WORD_HELP}, and one prefix/"),
]
_TagValue = Annotated[
    str,
    BeforeValidator(_as_text, json_schema_input_type=str | float | bool | None),
    _matching(f"{_WORD}{{0,63}}", f"a tag's value: up to 63 {_WORD_HELP}"),
]


class AssetSettings(SettingsModel):
    """How assets appear in Dagster."""

    asset_key: _AssetKey | None = Field(default=None, description="The key of the table's asset.")
    group_name: _Group | None = Field(default=None, description="The group of the entry's assets.")
    owners: tuple[_Owner, ...] = Field(default=(), description="Email addresses, or `team:NAME`.")
    tags: dict[_TagKey, _TagValue] = Field(default_factory=dict, description="Tags of the entry's assets.")
    description: str | None = Field(default=None, description="Markdown for the page of its main asset.")

    @field_validator("tags")
    @classmethod
    def _is_not_reserved(cls, tags: dict[str, str]) -> dict[str, str]:
        if reserved := [key for key in tags if key.startswith("dagster/")]:
            raise ValueError(f"{reserved[0]!r} has the prefix dagster/, which Dagster keeps for itself")
        return tags


class PlatformSettings(AssetSettings, DeferringModel):
    """How an entry's assets, job and sensor appear in Dagster."""

    deferrable: ClassVar = {"dir": "/", "storage_options": {}, "connector": None, "after_load": None}

    sensor_interval_seconds: int = Field(default=30, ge=1, description="Time between the sensor's ticks.")
    sensor_status: SensorStatus | None = Field(
        default=None, description="How the sensor and the schedule start. The default is the project's."
    )
    deps: tuple[_AssetKey, ...] = Field(default=(), description="Keys of your assets that run before it.")
    run_tags: dict[_TagKey, JsonValue] = Field(default_factory=dict, description="Tags of its jobs' runs.")
    op_tags: dict[_TagKey, JsonValue] = Field(default_factory=dict, description="Tags of its steps.")
    pool: _Pool | None = Field(default=None, description="The concurrency pool of its steps.")

    @model_validator(mode="after")
    def _asset_key_has_a_table(self) -> Self:
        if self.asset_key and not getattr(self, "dest_table", None):
            raise ValueError("asset_key: it is the key of the entry's table, and there is no dest_table")
        return self
