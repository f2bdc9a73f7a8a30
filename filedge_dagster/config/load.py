"""Reads `filedge.yaml` with the files that it includes, and Filedge's `pipeline.yaml`, into the models."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filedge_dagster.config.defaults import overlay
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.config.files import read_settings
from filedge_dagster.config.project import SECTIONS, Project, anchor_entry, identifier
from filedge_dagster.config.validation import validate as validate
from filedge_dagster.config.variables import require_variables
from filedge_dagster.core.errors import ConfigError

_JOINED = ("links", "alerts")
_SINGLE = ("audit_db_url", "connector", "webserver_url")
"""The top-level keys of which a project has one value, whichever of its files gives it."""
_INHERITED = ("limits", "sensor_status")
"""The top-level keys that an included file may set for its own entries alone."""


def load_project(path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Project:
    """Returns the project in a `filedge.yaml`, with absolute paths. Raises `ConfigError`.

    `overrides` has top-level keys to use in place of those in the file, and in the files that it includes.
    """
    file = Path(path).absolute()
    return project_from(read_settings(file), file.parent, file, overrides)


def project_from(
    settings: Mapping[str, Any], base: Path, file: str | Path, overrides: Mapping[str, Any] | None = None
) -> Project:
    """Returns the project in the keys of a `filedge.yaml`, with paths taken from `base`."""
    overrides = overrides or {}
    validate(Project, {k: v for k, v in overrides.items() if k not in (*SECTIONS, "include")}, "overrides")
    root = _Includes(overrides).read({**settings, **overrides}, base, Path(file), ())
    parts = list(root.parts({}))
    keys = root.own_keys({}) | _single_values([part for part, _ in parts])
    keys |= {key: [item for part, _ in parts for item in part.items(key)] for key in _JOINED}
    keys |= {section: {} for section in SECTIONS}
    declared: dict[str, tuple[str, Path]] = {}
    for part, project in parts:
        for section in SECTIONS:
            for name, entry in getattr(project, section).items():
                if earlier := declared.get(identifier(name)):
                    cause = f"{section}.{name}: too like the name of the entry {earlier[0]!r} in {earlier[1]}"
                    raise ConfigError("invalid_config", f"{part.file}: {cause}. Rename one of them")
                declared[identifier(name)] = name, part.file
                keys[section][name] = entry if part is root else anchor_entry(entry, part.base)
    return validate(Project, keys, str(file)).anchored(base).read_from(Path(file), dict(declared.values()))


def load_pipeline(path: str | os.PathLike[str], folder: str | None = None) -> Pipeline:
    """The pipeline in a Filedge `pipeline.yaml`. As in Filedge, paths start at the working directory."""
    settings = read_settings(Path(path))
    folder = folder or settings.get("dir", ".")
    return anchor_entry(validate(Pipeline, {**settings, "dir": folder}, str(path)), Path.cwd())


@dataclass
class _ProjectFile:
    file: Path
    base: Path
    settings: dict[str, Any]
    included: list["_ProjectFile"]

    @property
    def has_entries(self) -> bool:
        return any(self.settings.get(key) for key in SECTIONS) or any(f.has_entries for f in self.included)

    def items(self, key: str) -> list[Any]:
        value = self.settings.get(key, ())
        return list(value) if isinstance(value, list | tuple) else [value]

    def own_keys(self, inherited: Mapping[str, Any]) -> dict[str, Any]:
        """Returns this file's keys, with the defaults from above and from its includes without entries."""
        shared = dict(inherited)
        for keys in (*(part.own_keys({}) for part in self.included if not part.has_entries), self.settings):
            own = {key: keys[key] for key in _INHERITED if key in keys}
            defaults = keys.get("defaults", {})
            if isinstance(defaults, dict):
                defaults = overlay(shared.get("defaults", {}), defaults)
            shared = overlay(shared, own) | {"defaults": defaults}
        return self.settings | shared

    def parts(
        self, inherited: Mapping[str, Any], is_root: bool = True
    ) -> Iterator[tuple["_ProjectFile", Project]]:
        """Yields this file and those below it, each checked on its own so that an error names its file."""
        settings_files = [pair for f in self.included if not f.has_entries for pair in f.parts({}, False)]
        keys = self.own_keys(inherited)
        project = validate(Project, keys, str(self.file))
        yield self, project if is_root else _with_own_settings(project)
        yield from settings_files
        passed_on = {"defaults"} if is_root else {"defaults", *_INHERITED}  # The project applies the root's.
        for part in (part for part in self.included if part.has_entries):
            yield from part.parts({key: keys[key] for key in passed_on & keys.keys()}, False)


class _Includes:
    """Follows `include` from one file. A file that two others include is read once."""

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        self._overridden = overrides.keys()
        self._seen: set[Path] = set()

    def read(self, settings: dict[str, Any], base: Path, file: Path, above: Sequence[Path]) -> _ProjectFile:
        if isinstance(pipelines := settings.get("pipelines"), dict):
            settings["pipelines"] = {name: _with_config(keys, base) for name, keys in pipelines.items()}
        trail, included = (*above, file.resolve()), []
        for path in _included_paths(settings.pop("include", []), base, file):
            if path in trail:
                circle = " → ".join(map(str, (*trail[trail.index(path) :], path)))
                raise ConfigError("invalid_config", f"{file}: include: these files form a circle: {circle}")
            keys = {key: value for key, value in read_settings(path).items() if key not in self._overridden}
            if path in self._seen:  # Its defaults still reach this file's entries.
                keys = {} if keys.keys() & SECTIONS else {k: v for k, v in keys.items() if k not in _JOINED}
            self._seen.add(path)
            included.append(self.read(keys, path.parent, path, trail))
        return _ProjectFile(file, base, settings, included)


def _included_paths(include: Any, base: Path, file: Path) -> Iterator[Path]:
    require_variables(include)
    for pattern in include if isinstance(include, list | tuple) else [include]:
        if not isinstance(pattern, str | Path):
            raise ConfigError("invalid_config", f"{file}: include: must be a list of paths")
        if not (names := glob.glob(os.path.expanduser(pattern), root_dir=base, recursive=True)):
            raise ConfigError("invalid_config", f"{file}: include: no file matches {base / pattern}")
        paths = [(base / name).resolve() for name in sorted(names)]
        yield from (path for path in paths if path != file.resolve() or not glob.has_magic(str(pattern)))


def _with_config(keys: Any, base: Path) -> Any:
    """Returns a pipeline's keys on top of those in the Filedge `pipeline.yaml` that `config` names."""
    if not isinstance(keys, dict) or not isinstance(keys.get("config"), str):
        return keys
    own = {key: value for key, value in keys.items() if key != "config"}
    return {**read_settings(base / keys["config"]), **own}


def _with_own_settings(project: Project) -> Project:
    """Returns an included project whose entries keep the limits and sensor status that their file gives."""
    sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for section, entries in sections.items():
        for name, entry in getattr(project, section).items():
            given = {
                key: getattr(project.entry(name), key) for key in project.model_fields_set & {*_INHERITED}
            }
            entries[name] = entry.model_copy(update=given)
    return project.model_copy(update=sections)


def _single_values(parts: Sequence[_ProjectFile]) -> dict[str, Any]:
    """Returns the audit, connector and webserver of the first file that names each.

    A later file with entries must agree, or its rows would go elsewhere than it says.
    """
    values: dict[str, Any] = {}
    for key in _SINGLE:
        givers = [part for part in parts if key in part.settings]
        for part in givers:
            alone = validate(Project, {key: part.settings[key]}, str(part.file)).anchored(part.base)
            value = alone.unset_variables.get(key) or getattr(alone, key)
            is_overruled = not part.has_entries and (givers[0] is parts[0] or givers[0].has_entries)
            if values.setdefault(key, value) != value and not is_overruled:
                cause = f"{key}: differs from the one in {givers[0].file}, and a project has only one"
                raise ConfigError("invalid_config", f"{part.file}: {cause}. Remove it from one of the two")
    return values
