"""Checks landed files against their manifests, loads each exactly once, and shows their lineage in Dagster.

`__init__.pyi` lists the public names. Each is imported on first use, so the command line never loads Dagster.
"""

import lazy_loader

from filedge_dagster.core.memory import without_collections

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = without_collections()(__getattr__)
