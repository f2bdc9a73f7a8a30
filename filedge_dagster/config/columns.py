"""The declared columns of a table."""

import codecs
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from filedge_dagster.config.patterns import Regex
from filedge_dagster.config.rules import RuleValue, rule_value
from filedge_dagster.core.settings import SettingsModel, suggest

TYPES = ("string", "integer", "float", "boolean", "date", "timestamp", "json")
RESERVED_NAMES = ("_source_file_hash", "_ingested_at")
DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")
NUMBER_TYPES = frozenset({"integer", "float", "decimal"})
DATE_ORDERS = ("day_first", "month_first", "year_first")
NUMERIC_DATE_FORMATS = ("epoch_seconds", "epoch_millis", "epoch_micros", "spreadsheet")
_FIXED_SOURCES = {
    "file": ("name", "path", "member", "line"),
    "manifest": ("source_type", "source_name", "producer", "external_run_id", "finished_at"),
}
_FIXED_TYPES = {("file", "line"): ("integer",), ("manifest", "finished_at"): ("timestamp", "string")}
_TYPES_BY_KEY = {
    "encrypt": ("string",),
    "timezone": ("timestamp",),
    "implied_decimals": ("decimal", "float"),
    "currency": ("decimal", "float", "integer"),
    "min": ("integer", "float", "decimal", "date", "timestamp"),
    "max": ("integer", "float", "decimal", "date", "timestamp"),
    "allowed": ("string", "integer", "float", "decimal", "boolean", "date", "timestamp"),
    "pattern": ("string",),
}

DecimalMark = Literal[".", ","]
Origin = Literal["path", "header", "trailer", "file", "manifest"]
DATE_FORMAT_HELP = (
    f"{', '.join(f'`{name}`' for name in DATE_ORDERS + NUMERIC_DATE_FORMATS)}, "
    "or a strptime pattern such as `%d.%m.%Y`."
)
TIMEZONE_HELP = "The zone of times that have no offset, such as `UTC` or `Europe/Oslo`."


def is_reserved(dest: str) -> bool:
    """Whether a column of this name would be taken for one that the loader adds."""
    return dest.lower() in RESERVED_NAMES or dest.lower().startswith("_filedge_")


def _check_date_format(value: str | None, info: ValidationInfo) -> str | None:
    if value is None or value in DATE_ORDERS + NUMERIC_DATE_FORMATS:
        return value
    # A monthly file's name or header may give no day, and then stands for the first.
    is_of_file = info.data.get("origin") in ("path", "header")
    rest = "%[jmbB]" if is_of_file else "%j|%d.*%[mbB]|%[mbB].*%d"
    if not re.search("%[yY]", value) or not re.search(rest, value):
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
    origin: Origin | None = Field(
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
    implied_decimals: int | None = Field(
        default=None, ge=1, le=18, description="How many of the last digits are decimals: 2 makes 1050 10.50."
    )
    currency: str | None = Field(
        default=None,
        pattern=r"^[^\d\s()+,-]([^\d()+,-]*[^\d\s()+,-])?$",
        description="A sign or code that may stand before or after a number.",
    )
    null_values: tuple[str, ...] | None = Field(
        default=None, description="This column's words for a missing value, in place of the pipeline's."
    )
    min: RuleValue | None = Field(default=None, description="A rule: the lowest value.")
    max: RuleValue | None = Field(default=None, description="A rule: the highest value.")
    allowed: tuple[RuleValue, ...] | None = Field(
        default=None, min_length=1, description="A rule: the only values."
    )
    pattern: Regex = Field(default=None, description="A rule: a regular expression for the whole text.")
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

    @field_validator("null_values", mode="before")
    @classmethod
    def _numbers_are_words(cls, words: Any, info: ValidationInfo) -> Any:
        if not isinstance(words, list | tuple):
            return words
        if info.data.get("type", "").partition("(")[0] in NUMBER_TYPES:
            words = [str(word) if type(word) in (int, float) else word for word in words]
        if not all(isinstance(word, str) for word in words):
            raise ValueError('put each in quotes, as in ["NULL", "0000"], or YAML changes it')
        return words

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key, types in _TYPES_BY_KEY.items():
            if getattr(self, key) is not None and self.base_type not in types:
                raise ValueError(f"{key} needs type {' or '.join(types)}")
        if (found := DECIMAL.fullmatch(self.type)) and (self.implied_decimals or 0) > int(found[2]):
            raise ValueError(
                f"implied_decimals is more than the scale of {self.type}. Give it a larger scale"
            )
        if is_reserved(self.dest):
            raise ValueError(f"the name {self.dest!r} is reserved; choose another dest")
        if "\0" in self.dest:
            raise ValueError("dest holds a NUL character")
        return self

    @model_validator(mode="after")
    def _rules_fit_the_type(self) -> Self:
        for key, values in (("min", [self.min]), ("max", [self.max]), ("allowed", self.allowed or [])):
            try:
                [rule_value(value, self.type) for value in values if value is not None]
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        if self.min is not None and self.max is not None:
            with suppress(TypeError):  # Only one of two times has an offset.
                if rule_value(self.min, self.type) > rule_value(self.max, self.type):
                    raise ValueError("min is larger than max")
        return self

    @model_validator(mode="after")
    def _fits_its_origin(self) -> Self:
        if not (origin := self.origin):
            return self
        if self.source not in (known := _FIXED_SOURCES.get(origin, [self.source])):
            raise ValueError(f"from: {origin} has no {self.source!r}. {suggest(self.source, known)}")
        if self.type not in (types := _FIXED_TYPES.get((origin, self.source), [self.type])):
            raise ValueError(f"{self.source} from: {origin} needs type {' or '.join(types)}")
        if self.protected:
            raise ValueError(f"from: {origin} cannot be encrypted or hashed, as the audit may show the value")
        if self.type == "json" or self.start or self.width:
            raise ValueError(f"from: {origin} takes no start, width or type json")
        if self.is_line_number and self.has_rules:
            raise ValueError("line from: file takes no rules. To bound the rows, set expect_rows")
        return self

    @property
    def base_type(self) -> str:
        """The type without its precision and scale."""
        return self.type.partition("(")[0]

    @property
    def is_line_number(self) -> bool:
        return self.origin == "file" and self.source == "line"

    @property
    def has_rules(self) -> bool:
        return any(rule is not None for rule in (self.min, self.max, self.allowed, self.pattern))

    @property
    def protected(self) -> bool:
        return bool(self.encrypt or self.hash)
