"""Imports the function that `reader` names, from the project file's folder or from an installed package."""

import hashlib
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, BinaryIO

from filedge_dagster.core.errors import ConfigError

ReadFunction = Callable[[BinaryIO], Any]

_lock = threading.Lock()
_functions: dict[tuple[Path, str], ReadFunction] = {}
_on_path: list[Path] = []
"""The project's folder that this module has put on `sys.path`, if any."""


def import_reader(name: str, base: Path) -> ReadFunction:
    """Returns the function `module:function` of the project in `base`. Raises `ConfigError`."""
    with _lock:
        _make_importable(base)
        if (base, name) not in _functions:
            _functions[base, name] = _imported(name, base)
        return _functions[base, name]


def _imported(name: str, base: Path) -> ReadFunction:
    module, _, attributes = name.partition(":")
    importlib.invalidate_caches()
    package = _package_for(base) if PathFinder.find_spec(module.partition(".")[0], [str(base)]) else ""
    try:
        loaded: Any = importlib.import_module(package + module)
        function: ReadFunction = reduce(getattr, attributes.split("."), loaded)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(base))]
        place = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
        cause = f"{type(error).__name__}{place}: {str(error).replace(package, '')}"
        hint = f"Its module must be installed, or lie in {base}"
        raise ConfigError("invalid_config", f"reader: {name} cannot be imported ({cause}). {hint}") from None
    try:
        with suppress(ValueError):  # A compiled function may have no signature.
            inspect.signature(function).bind(None)
    except TypeError:
        raise ConfigError("invalid_config", f"reader: {name} is not a function of one stream") from None
    return function


def _package_for(base: Path) -> str:
    """Returns a prefix under which a folder's modules clash with no installed one, and no other project's."""
    name = f"_filedge_project_{hashlib.sha256(bytes(base)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(base)]
        sys.modules[name] = module_from_spec(spec)
    return f"{name}."


def _make_importable(base: Path) -> None:
    """Lets a reader import the modules beside it, in place of those of the project that was read before."""
    if _on_path and _on_path != [base]:
        earlier = _on_path.pop()
        sys.path[:] = [entry for entry in sys.path if entry != str(earlier)]
        for name, module in list(sys.modules.items()):
            top, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__") or ""
            if file.startswith((f"{earlier / top}.py", f"{earlier / top}/")):
                del sys.modules[name]
    if str(base) not in sys.path:
        sys.path.append(str(base))
        _on_path[:] = [base]
