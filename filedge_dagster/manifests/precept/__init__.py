"""Precept run manifests: one JSON document for each attempt and Manifest node, with its reject files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
