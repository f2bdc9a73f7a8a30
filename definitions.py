"""Dagster's way in: the project named by FILEDGE_PROJECT, or else the example."""

import os
from pathlib import Path

from filedge_dagster import load_definitions

EXAMPLE = Path(__file__).parent / "examples/shop/filedge.yaml"

defs = load_definitions(os.environ.get("FILEDGE_PROJECT") or EXAMPLE)
