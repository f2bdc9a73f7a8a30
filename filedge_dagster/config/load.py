"""Reads `filedge.yaml`, and Filedge's `pipeline.yaml`, into the models."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.project import Project
from filedge_dagster.core.decoding import decode
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.yaml_documents import MALFORMED_YAML, parse_yaml

M = TypeVar("M", bound=BaseModel)
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


def load_project(path: str | os.PathLike[str]) -> Project:
    """The project in a `filedge.yaml`, with absolute paths. Raises `ConfigError`."""
    file = Path(path).absolute()
    return project_from(_read(file), file.parent, str(file))


def project_from(settings: Mapping[str, Any], base: Path, origin: str) -> Project:
    """The project in the keys of a `filedge.yaml`, with paths taken from `base`."""
    settings = dict(settings)
    if isinstance(pipelines := settings.get("pipelines"), dict):
        settings["pipelines"] = {name: _included(keys, base) for name, keys in pipelines.items()}
    return validate(Project, settings, origin).anchored(base)


def load_pipeline(path: str | os.PathLike[str], folder: str | None = None) -> Pipeline:
    """The pipeline in a Filedge `pipeline.yaml`. As in Filedge, paths start at the working directory."""
    settings = _read(Path(path))
    folder = folder or settings.get("dir", ".")
    return validate(Pipeline, {**settings, "dir": folder}, str(path)).anchored(Path.cwd())


def validate(model: type[M], settings: Mapping[str, Any], origin: str) -> M:
    """Builds a model. Errors name the place, and never a value, which may be a password."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        raise ConfigError("invalid_config", f"{origin}: {_explain(error)}") from None


def _explain(error: ValidationError) -> str:
    lines = []
    for problem in error.errors()[:8]:
        place = ".".join(str(part) for part in problem["loc"])
        cause = "needed" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"{place}: {cause}" if place else cause)
    return "\n  ".join(lines)


def _included(keys: Any, base: Path) -> Any:
    if not isinstance(keys, dict) or not isinstance(keys.get("config"), str):
        return keys
    own = {key: value for key, value in keys.items() if key != "config"}
    return {**_read(base / keys["config"]), **own}


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = parse_yaml(decode(file.read_bytes(), str(file), MALFORMED_YAML), str(file), Limits())
    except OSError as error:
        raise ConfigError("invalid_config", f"{file}: {error.strerror}") from error
    except BadInput as error:
        raise ConfigError("invalid_config", error.detail) from None
    if not isinstance(settings, dict):
        raise ConfigError("invalid_config", f"{file}: must hold keys and values")
    _read_booleans(settings)
    # A section whose entries are all commented out reads as null.
    kept = {key: value for key, value in settings.items() if value is not None or key == "reconcile_schedule"}
    return {key: _expanded(value, file) for key, value in kept.items()}


def _read_booleans(settings: dict[Any, Any], in_options: bool = False) -> None:
    """Makes booleans of `yes` and `no` below `storage_options`, where no model says which keys take one."""
    for key, value in settings.items():
        if isinstance(value, dict):
            _read_booleans(value, in_options or key == "storage_options")
        elif in_options and isinstance(value, str):
            settings[key] = _BOOLEANS.get(value.lower(), value)


def _expanded(value: Any, file: Path) -> Any:
    def substitute(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if (text := os.environ.get(name, default)) is None:
            raise ConfigError("invalid_config", f"{file}: the environment variable {name} is not set")
        return str(text)

    if isinstance(value, str):
        return _VARIABLE.sub(substitute, value)
    if isinstance(value, list):
        return [_expanded(item, file) for item in value]
    if isinstance(value, dict):
        return {key: _expanded(item, file) for key, item in value.items()}
    return value
