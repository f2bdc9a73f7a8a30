"""Loads filedge.yaml as a code location does, and prints its assets' number and the time, without imports."""

import json
import time

from filedge_dagster import load_definitions

load_definitions("warm.yaml").get_repository_def()
wall, cpu = time.perf_counter(), time.process_time()
repository = load_definitions("filedge.yaml").get_repository_def()
assets = len(repository.asset_graph.get_all_asset_keys())
print(json.dumps([assets, time.perf_counter() - wall, time.process_time() - cpu]))
