from pathlib import Path

from filedge_dagster import load_definitions

defs = load_definitions(Path(__file__).with_name("filedge.yaml"))
