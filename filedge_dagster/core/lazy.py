"""Lets a package export names without importing their modules until they are used."""

import importlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from filedge_dagster.core.memory import without_collections


def exports(package: str, homes: Mapping[str, Collection[str]]) -> Callable[[str], Any]:
    """A `__getattr__` for the package. `homes` gives the names that each of its modules holds."""

    def find(name: str) -> Any:
        for module, names in homes.items():
            if name in names:
                with without_collections():
                    return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
