"""Builds a settings model, and words what is wrong with the settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from filedge_dagster.core.errors import ConfigError

M = TypeVar("M", bound=BaseModel)
_PROBLEMS_SHOWN = 8


def validate(model: type[M], settings: Mapping[str, Any], origin: str) -> M:
    """Builds a model. Errors name the place, and never a value that may be a password."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        problems = "\n  ".join(map(explain, error.errors()[:_PROBLEMS_SHOWN]))
        raise ConfigError("invalid_config", f"{origin}: {problems}") from None


def explain(problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    cause = "needed" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause
