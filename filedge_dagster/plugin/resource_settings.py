"""What a resource was given. It is kept out of the resource's config, which Dagster stores and shows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import dagster as dg

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.config.project import Project
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.redact import redact_url
from filedge_dagster.lineage.assets import AssetId
from filedge_dagster.plugin.translator import FiledgeTranslator

_SECTIONS = {"pipeline": "pipelines", "corpus": "corpora"}
_PROJECT_KEYS = ("audit_db_url", "alerts")


@dataclass(repr=False, eq=False)
class ResourceSettings:
    """Names one entry: by its folder and keys, or by its project."""

    kind: str
    name: str
    dir: str | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    source: Project | str | None = None
    """The project, with absolute paths, or the path of its file."""
    translator: FiledgeTranslator | None = None
    base: Path = field(default_factory=Path.cwd)
    specs: Mapping[AssetId, dg.AssetSpec] | None = None
    """The specs that were last handed out, which are those that the user's asset has declared."""

    def __post_init__(self) -> None:
        if (self.dir is None) == (self.source is None):
            raise ConfigError("invalid_config", f"{self.name}: give either dir or project")
        if "alerts" in self.keys and not self.has_audit:
            cause = "alerts need audit_db_url, where it is recorded which have been sent"
            raise ConfigError("invalid_config", f"{self.name}: {cause}")
        if self.source is not None and self.keys:
            cause = f"{', '.join(self.keys)} cannot be given beside project. Set that in the project's entry"
            raise ConfigError("invalid_config", f"{self.name}: {cause}")

    @property
    def config(self) -> dict[str, str]:
        """The values that Dagster may store and show."""
        values = {"name": self.name, "dir": self.dir, "project": self.source}
        return {
            key: value if isinstance(value, dg.EnvVar) else redact_url(value) if key == "dir" else value
            for key, value in values.items()
            if isinstance(value, str)
        }

    def with_config(self, config: Mapping[str, str]) -> Self:
        """Returns these settings with what a run's config changes: a variable's value, or an override."""
        shown = self.config
        changes: dict[str, Any] = {key: value for key, value in config.items() if value != shown.get(key)}
        if "project" in changes:
            changes["source"] = changes.pop("project")
        return replace(self, **changes) if changes else self

    @property
    def has_variables(self) -> bool:
        return _has_variables([self.dir, self.source, self.keys])

    @property
    def has_audit(self) -> bool:
        """Whether an audit was chosen, by name or through a project."""
        return self.source is not None or "audit_db_url" in self.keys

    @cached_property
    def project(self) -> Project:
        name, source = self.name, _resolved(self.source)
        if source is None:
            keys = _resolved({**self.keys, "dir": self.dir})
            shared = {key: keys.pop(key) for key in _PROJECT_KEYS if key in keys}
            sections = {_SECTIONS.get(self.kind, self.kind): {name: keys}}
            return project_from(shared | sections, self.base, f"the {self.kind} resource")
        project = source if isinstance(source, Project) else load_project(self.base / source)
        if (kind := project.entry(name).kind) != self.kind:
            raise ConfigError("invalid_config", f"{name} is a {kind} entry, not {self.kind}")
        return project


def as_text(path: Any) -> Any:
    """Returns a `Path` as text, and anything else as it is."""
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _has_variables(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_variables, value.values() if isinstance(value, dict) else value))
    return isinstance(value, dg.EnvVar)


def _resolved(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolved(item) for item in value]
    if not isinstance(value, dg.EnvVar):
        return as_text(value)
    if (text := value.get_value()) is None:
        raise ConfigError("invalid_config", f"the environment variable {value.env_var_name} is not set")
    return text
