"""Loads definitions.py as a code location does, and prints how many assets it has."""

import runpy

repository = runpy.run_path("definitions.py")["defs"].get_repository_def()
print(len(repository.asset_graph.get_all_asset_keys()))
