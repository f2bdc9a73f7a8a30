"""The two workloads, loaded into Delta Lake and Iceberg by each format's library, by dlt and by us."""

import json
from pathlib import Path

from benchmarks import landings, loaders, rows
from benchmarks.figures import Figure, faster, memory_within, within
from benchmarks.harness import Contender, Harness
from benchmarks.landings import Landing
from benchmarks.processes import PEERS, PROGRAMS, PYTHON, Sample, run
from tests.support import lakes

_NAMES = {"delta": "Delta", "iceberg": "Iceberg"}
_LIBRARY = "The library alone"


def bulk(harness: Harness) -> list[Figure]:
    """The bulk load into Delta and Iceberg"""
    return _against_peers(harness, landings.bulk(harness), "read_csv_duckdb")


def small(harness: Harness) -> list[Figure]:
    """The small load into Delta and Iceberg"""
    return _against_peers(harness, landings.small(harness), "read_json_arrow")


def memory(harness: Harness) -> list[Figure]:
    """Peak memory of the bulk load into Delta and Iceberg, with ten times the rows"""
    figures = []
    for kind, name in _NAMES.items():
        larger = _ours(kind, landings.bulk(harness, 10), f"{name}, ten times the rows")
        times = harness.race([larger, _ours(kind, landings.bulk(harness), name)])
        figures.append(memory_within(f"{name}: peak memory for ten times the rows", *times.values(), 1.3))
    return figures


def _against_peers(harness: Harness, landing: Landing, dlt_reader: str) -> list[Figure]:
    figures = []
    for kind, name in _NAMES.items():
        print(f"  {name}", flush=True)
        times = harness.race([_ours(kind, landing), _library(kind, landing), _dlt(kind, landing, dlt_reader)])
        figures += within(
            f"{name}: time against the library alone", times[loaders.OURS], times.get(_LIBRARY), 1.5
        )
        figures += faster(f"{name}: speed against dlt", times[loaders.OURS], times.get("dlt"), 1)
    return figures


def _ours(kind: str, landing: Landing, name: str = loaders.OURS) -> Contender:
    def attempt(folder: Path) -> Sample:
        landing.write_project(folder, connector=lakes.settings(kind, folder))
        return _checked(loaders.run_command(landing, folder), landing, folder)

    return Contender(name, attempt)


def _library(kind: str, landing: Landing) -> Contender:
    def attempt(folder: Path) -> Sample:
        sample = run([PYTHON, PROGRAMS / "load_with_lake_library.py", kind, *_arguments(landing)], folder)
        return _checked(sample, landing, folder)

    return Contender(_LIBRARY, attempt, peer=True)


def _dlt(kind: str, landing: Landing, reader: str) -> Contender:
    def attempt(folder: Path) -> Sample:
        argv = [PEERS / "python", PROGRAMS / "load_with_dlt.py", reader, *_arguments(landing), kind]
        return _checked(run(argv, folder, {"DLT_DATA_DIR": str(folder / "dlt")}), landing, folder)

    return Contender("dlt", attempt, peer=True)


def _arguments(landing: Landing) -> list[str]:
    return [str(landing.folder), landing.pattern, json.dumps(rows.SQL_TYPES)]


def _checked(sample: Sample, landing: Landing, folder: Path) -> Sample:
    """Checks the rows of a new table, which are all that its data files hold."""
    found = (path for path in (folder / "lake").rglob("*.parquet") if "orders" in path.parts)
    files = [str(path) for path in found if not {"_filedge", "_delta_log"} & set(path.parts)]
    rows.check(landing.sums, f"read_parquet({files})")
    return sample
