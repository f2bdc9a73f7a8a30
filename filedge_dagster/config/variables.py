"""Environment variables in settings: `${VAR}` in a file, and Dagster's `EnvVar` in Python.

A variable that is not set is an error only for the code that reads its key. So `validate` works without the
audit's URL, and one team's entry runs without another's password.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.settings import SettingsModel

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class UnsetVariable:
    """Stands in for a value that names a variable which is not set."""

    name: str
    origin: str = field(compare=False)

    def error(self) -> ConfigError:
        return ConfigError(
            "invalid_config", f"{self.origin}: the environment variable {self.name} is not set"
        )


def expand(value: Any, origin: str, *, in_text: bool = True) -> Any:
    """Returns a value with the variables in it read. Without `in_text`, a `${VAR}` is ordinary text."""
    if isinstance(value, dict):
        return {key: expand(item, origin, in_text=in_text) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [expand(item, origin, in_text=in_text) for item in value]
    if name := getattr(value, "env_var_name", None):  # Dagster's `EnvVar`, which this layer cannot import.
        return os.environ.get(name, UnsetVariable(name, origin))
    if not (in_text and isinstance(value, str)):
        return value
    for escaped, name, default in (found.groups() for found in _VARIABLE.finditer(value)):
        if not escaped and default is None and name not in os.environ:
            return UnsetVariable(name, origin)
    return _VARIABLE.sub(lambda found: found[0][1:] if found[1] else os.getenv(found[2], found[3]), value)


def unset_in(value: Any) -> Iterator[UnsetVariable]:
    if isinstance(value, UnsetVariable):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from unset_in(item)


def require_variables(value: Any) -> None:
    """Raises `ConfigError` if a value names a variable that is not set."""
    for variable in unset_in(value):
        raise variable.error()


class DeferringModel(SettingsModel):
    """Settings in which some keys may lack their variable. Reading such a key raises `ConfigError`."""

    deferrable: ClassVar[Mapping[str, Any]] = {}
    """The keys that may lack a variable, each with a valid value that stands in for it during validation."""
    nested: ClassVar[Collection[str]] = ()
    """The keys that hold other models of this kind, which look after their own variables."""
    _unset: dict[str, UnsetVariable] = PrivateAttr(default={})

    @model_validator(mode="wrap")
    @classmethod
    def _defer_unset_variables(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return handler(data)
        data = expand(data, "dg.EnvVar", in_text=False)
        require_variables([data[key] for key in data if key not in cls.deferrable and key not in cls.nested])
        keys = cls.deferrable.keys() & cls.model_fields.keys()
        unset = {key: variable for key in keys for variable in unset_in(data.get(key))}
        return handler(data | {key: cls.deferrable[key] for key in unset}).mark_unset(unset)

    @property
    def unset_variables(self) -> dict[str, UnsetVariable]:
        """The keys that cannot be read, each with the variable that it lacks."""
        return {key: variable for key, variable in self._unset.items() if key not in vars(self)}

    def mark_unset(self, unset: Mapping[str, UnsetVariable]) -> Self:
        """Makes these keys unreadable, and returns this model. Call it only on a new model or copy."""
        if unset:
            self._unset = self._unset | dict(unset)
        for key in unset:
            vars(self).pop(key, None)
        return self

    if not TYPE_CHECKING:  # Otherwise mypy would accept any attribute.

        def __getattr__(self, name):
            if name in self.deferrable and name in self._unset:
                raise self._unset[name].error()
            return super().__getattr__(name)
