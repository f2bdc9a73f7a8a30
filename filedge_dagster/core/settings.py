"""The base class of the config models, and their helpers."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class SettingsModel(BaseModel):
    """Frozen settings. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        populate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls._checks_keys_of(data):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known and key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return data

    @classmethod
    def _checks_keys_of(cls, data: dict[str, Any]) -> bool:
        return True


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of `known`, or lists them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word, choices, n=1, cutoff=0.6 if len(choices) <= 40 else 0):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def anchor_path(location: str, base: Path) -> str:
    """A path made absolute from `base`. A URL stays as it is."""
    return location if "://" in location else str((base / Path(location).expanduser()).resolve())


def anchor_sqlite_url(url: str, base: Path) -> str:
    prefix = "sqlite:///"
    return prefix + anchor_path(url.removeprefix(prefix), base) if url.startswith(prefix) else url
