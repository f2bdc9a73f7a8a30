"""Rivet exports: reads their manifests, checks them against the parts, and says which runs may load."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
