"""The declared columns of a table."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from filedge_dagster.core.settings import SettingsModel, suggest

TYPES = ("string", "integer", "float", "boolean", "date", "timestamp", "json")
RESERVED_NAMES = ("_source_file_hash", "_ingested_at")
DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")

DecimalMark = Literal[".", ","]
DATE_FORMAT_HELP = "`day_first`, `month_first`, `year_first`, or a strptime pattern such as `%d.%m.%Y`."
TIMEZONE_HELP = "The zone of times that have no offset, such as `UTC` or `Europe/Oslo`."


def _check_date_format(value: str | None) -> str | None:
    if value is None or value in ("day_first", "month_first", "year_first"):
        return value
    if not re.search("%[yY]", value) or not re.search("%j|%d.*%[mbB]|%[mbB].*%d", value):
        raise ValueError(f"must be {DATE_FORMAT_HELP} A pattern needs a year, a month and a day")
    return value


def _check_timezone(value: str | None) -> str | None:
    if value is not None:
        from zoneinfo import ZoneInfo

        try:
            ZoneInfo(value)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{value!r} is not a time zone such as UTC or Europe/Oslo") from None
    return value


def _check_encoding(value: str | None) -> str | None:
    try:
        "".encode("utf-8" if value is None else value)
    except LookupError:
        raise ValueError(f"{value!r} is not a text encoding") from None
    return value and codecs.lookup(value).name


DateFormat = Annotated[str | None, AfterValidator(_check_date_format), Field(description=DATE_FORMAT_HELP)]
Timezone = Annotated[str | None, AfterValidator(_check_timezone), Field(description=TIMEZONE_HELP)]
Encoding = Annotated[str | None, AfterValidator(_check_encoding)]


class KeyReference(SettingsModel):
    key: str = Field(description="`env:NAME`, holding base64, or `secrets:/path/to/file`, holding raw bytes.")

    @field_validator("key")
    @classmethod
    def _is_a_reference(cls, value: str) -> str:
        if not re.fullmatch(r"env:\w+|secrets:/.+", value):
            raise ValueError("must be env:NAME, or secrets: and an absolute path; never the key itself")
        return value


class Encrypt(KeyReference):
    """Store the value encrypted, as Filedge does."""

    algorithm: Literal["aes-256-gcm"] = "aes-256-gcm"


class Hash(KeyReference):
    """Store a keyed digest in place of the value, as Filedge does."""

    algorithm: Literal["hmac-sha256"] = "hmac-sha256"


class Column(SettingsModel):
    """One column of the table, and where the file has it."""

    source: str = Field(min_length=1, description="The name in the file.")
    aliases: tuple[str, ...] = Field(default=(), description="Other names that a file may have for `source`.")
    origin: Literal["path", "header", "trailer", "file", "manifest"] | None = Field(
        default=None, alias="from", description="Where the value comes from, if not from the row."
    )
    dest: str = Field(default="", description="The name in the table. The default is `source`.")
    type: str = Field(description="string, integer, float, boolean, date, timestamp, decimal(p,s) or json.")
    required: bool = Field(default=True, description="Whether a missing value is an error.")
    start: int | None = Field(default=None, ge=1, description="Fixed width: the first character, from 1.")
    width: int | None = Field(default=None, ge=1, description="Fixed width: the number of characters.")
    date_format: DateFormat = None
    decimal_mark: DecimalMark | None = Field(default=None, description="The decimal mark of this column.")
    timezone: Timezone = None
    encrypt: Encrypt | None = None
    hash: Hash | None = None
    privacy_tags: tuple[str, ...] = Field(default=(), description="Kinds of personal data that it holds.")
    description: str | None = Field(default=None, description="Shown in Dagster and in `dbt-sources`.")

    @model_validator(mode="before")
    @classmethod
    def _dest_is_source(cls, data: Any) -> Any:
        if isinstance(data, dict) and not data.get("dest") and "source" in data:
            return {**data, "dest": data["source"]}
        return data

    @field_validator("type")
    @classmethod
    def _known_type(cls, value: str) -> str:
        value = value.lower().replace(" ", "")
        if found := DECIMAL.fullmatch(value):
            if not 1 <= int(found[1]) <= 38 or int(found[2]) > int(found[1]):
                raise ValueError("decimal(p,s) needs p from 1 to 38, and s no larger than p")
        elif value not in TYPES:
            raise ValueError(f"unknown type {value!r}. {suggest(value, [*TYPES, 'decimal(p,s)'])}")
        return value

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.encrypt and self.type != "string":
            raise ValueError("encrypt needs type string")
        if self.timezone and self.type != "timestamp":
            raise ValueError("timezone needs type timestamp")
        if self.dest.lower() in RESERVED_NAMES or self.dest.lower().startswith("_filedge_"):
            raise ValueError(f"the name {self.dest!r} is reserved; choose another dest")
        if "\0" in self.dest:
            raise ValueError("dest holds a NUL character")
        return self

    @property
    def protected(self) -> bool:
        return bool(self.encrypt or self.hash)
