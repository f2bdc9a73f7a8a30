"""The top-level `defaults`: keys that all entries share."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from filedge_dagster.config.entries import Entry
from filedge_dagster.config.validation import explain
from filedge_dagster.config.variables import unset_in
from filedge_dagster.core.settings import suggest

_NOT_SHARED = {
    **dict.fromkeys(("connector", "limits"), "put it at the top level, where it is the default already"),
    **dict.fromkeys(("dest_table", "asset_key", "exports"), "each entry needs its own"),
}


def check_defaults(defaults: Any, models: Collection[type[Entry]]) -> None:
    """Raises `ValueError` for a default that no kind of entry accepts, so that no entry is blamed for it."""
    if not isinstance(defaults, dict):
        raise ValueError("defaults: must hold keys and values")
    for key, value in defaults.items():
        if key in _NOT_SHARED:
            raise ValueError(f"defaults.{key}: {_NOT_SHARED[key]}")
        if not (takers := [model for model in models if key in model.model_fields]):
            known = {name for model in models for name in model.model_fields}
            raise ValueError(f"defaults: unknown key {key!r}. {suggest(str(key), known)}")
        # An entry may give the rest of a mapping such as `quarantine`, so that is checked with the entry.
        if not isinstance(value, dict) and not any(unset_in(value)):
            problems = [_problem(model, key, value) for model in takers]
            if all(problems):
                raise ValueError(f"defaults.{problems[0]}")


def with_defaults(keys: Any, defaults: Mapping[str, Any], model: type[Entry]) -> Any:
    """Returns an entry's keys on top of the defaults that its kind takes."""
    if not isinstance(keys, dict):
        return keys
    taken = {key: value for key, value in defaults.items() if key in model.model_fields}
    # Columns with a type are a pipeline's, and those without are a Rivet entry's.
    if isinstance(columns := taken.get("columns"), list) and _are_typed(columns) == (model.kind == "rivet"):
        del taken["columns"]
    return overlay(taken, keys)


def overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of both. `above` wins, except that two mappings, such as `tags`, are joined."""
    joined = {
        key: below[key] | value
        for key, value in above.items()
        if isinstance(value, dict) and isinstance(below.get(key), dict)
    }
    return {**below, **above, **joined}


def _are_typed(columns: list[Any]) -> bool:
    return any(isinstance(column, dict) and "type" in column for column in columns)


def _problem(model: type[Entry], key: str, value: Any) -> str | None:
    try:
        model.model_validate({"dir": ".", key: value})
    except ValidationError as error:
        return next((explain(problem) for problem in error.errors() if problem["loc"][:1] == (key,)), None)
    return None
