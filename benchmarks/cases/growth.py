"""How time and memory grow with the input."""

import math
import shutil

from benchmarks import landings, loaders
from benchmarks.figures import Figure, within
from benchmarks.harness import Harness
from benchmarks.landings import Landing
from benchmarks.processes import Failed

_PROBE_ROWS = 20_000
_ROOM = 3
"""The disk that a load may need, in sizes of its file: the file, the table and DuckDB's log."""


def more_rows(harness: Harness) -> list[Figure]:
    """The bulk load with ten times the rows"""
    return _tenfold(harness, "rows", landings.bulk(harness), landings.bulk(harness, 10))


def more_files(harness: Harness) -> list[Figure]:
    """The small load with ten times the files"""
    return _tenfold(harness, "files", landings.small(harness), landings.small(harness, 10))


def memory(harness: Harness) -> list[Figure]:
    """Peak memory on one CSV file of 5 GB, and on one of 500 MB"""
    size = harness.scaled(5e9)
    if (free := shutil.disk_usage(harness.scratch).free) < _ROOM * size:
        needed = f"{_ROOM * size / 1e9:.1f} GB free in {harness.scratch}"
        raise Failed(f"this case needs {needed}, which has {free / 1e9:.1f} GB. Set TMPDIR to a larger disk")
    with harness.folder() as home:
        (probe,) = landings.generate(home, "csv", 1, _PROBE_ROWS).paths()
        count = math.ceil(size / 10 / probe.stat().st_size * _PROBE_ROWS)
    tenth = landings.kept(harness, "csv", 1, count)
    with harness.folder() as home:  # The large file is never kept.
        print(f"  making a file of {size / 1e9:.2g} GB", flush=True)
        whole = landings.generate(home, "csv", 1, count * 10)
        times = harness.race([loaders.ours(whole, "Large file"), loaders.ours(tenth, "A tenth of it")])
    large, small = (timing.peak_bytes for timing in times.values())
    peaks = f"{large / 1e6:,.0f} MB", f"{small / 1e6:,.0f} MB"
    return [
        Figure("Peak memory on the large file", peaks[0], "", large / 1e9, 1, unit=" GB"),
        Figure("Peak memory against a tenth of the size", *peaks, large / small, 1.3),
    ]


def _tenfold(harness: Harness, what: str, base: Landing, larger: Landing) -> list[Figure]:
    times = harness.race([loaders.ours(larger, f"Ten times the {what}"), loaders.ours(base)])
    large, small = times.values()
    return within(f"Time for ten times the {what}", large, small, 11)
