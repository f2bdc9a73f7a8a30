"""Reads one YAML file of settings."""

from pathlib import Path
from typing import Any

import yaml

from filedge_dagster.config.variables import expand
from filedge_dagster.core.decoding import decode
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.yaml_documents import MALFORMED_YAML, parse_yaml

_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


def read_settings(file: Path) -> dict[str, Any]:
    """Returns a file's keys, with their variables read. Raises `ConfigError`."""
    try:
        settings = parse_yaml(_text(file), str(file), Limits())
    except OSError as error:
        raise ConfigError("invalid_config", f"{file}: {error.strerror}") from error
    except BadInput as error:
        raise ConfigError("invalid_config", error.detail) from None
    if not isinstance(settings, dict):
        raise ConfigError("invalid_config", f"{file}: must hold keys and values")
    _read_booleans(settings)
    # A section whose entries are all commented out reads as null.
    kept = {key: value for key, value in settings.items() if value is not None or key == "reconcile_schedule"}
    return {key: expand(value, str(file)) for key, value in kept.items()}


def key_lines(file: Path) -> dict[tuple[str, str], int]:
    """Returns the line of each second-level key in a project file, or in a Component's `attributes`."""
    lines: dict[tuple[str, str], int] = {}
    for document in yaml.compose_all(_text(file), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        top = next((value for key, value in _pairs(document) if key.value == "attributes"), document)
        for section, entries in _pairs(top):
            lines |= {(section.value, key.value): key.start_mark.line + 1 for key, _ in _pairs(entries)}
    return lines


def _text(file: Path) -> str:
    return decode(file.read_bytes(), str(file), MALFORMED_YAML)


def _pairs(node: Any) -> list[Any]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def _read_booleans(settings: dict[Any, Any], in_options: bool = False) -> None:
    """Makes booleans of `yes` and `no` below `storage_options`, where no model says which keys take one."""
    for key, value in settings.items():
        if isinstance(value, dict):
            _read_booleans(value, in_options or key == "storage_options")
        elif in_options and isinstance(value, str):
            settings[key] = _BOOLEANS.get(value.lower(), value)
