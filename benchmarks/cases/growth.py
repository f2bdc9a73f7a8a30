"""How time and memory grow with the input."""

import math
import shutil

from benchmarks import landings, loaders
from benchmarks.figures import Figure, megabytes, memory_within, within
from benchmarks.harness import Harness
from benchmarks.processes import Failed

_PROBE_ROWS = 20_000
_ROOM = 3
"""The disk that a load may need, in sizes of its file: the file, the table and DuckDB's log."""


def more_rows(harness: Harness) -> list[Figure]:
    """The bulk load with ten times the rows"""
    larger = landings.bulk(harness, 10)
    contenders = [loaders.ours(larger, "Ten times the rows"), loaders.ours(landings.bulk(harness))]
    large, small, *bare = harness.race([*contenders, loaders.floor(larger)]).values()
    return [
        *within("Time for ten times the rows", large, small, 11),
        *within("Time against bare DuckDB at that size", large, next(iter(bare), None), 1.1),
    ]


def more_files(harness: Harness) -> list[Figure]:
    """The small load with ten times the files"""
    larger = loaders.ours(landings.small(harness, 10), "Ten times the files")
    large, small = harness.race([larger, loaders.ours(landings.small(harness))]).values()
    return within("Time for ten times the files", large, small, 11)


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
    large, small = times.values()
    return [
        Figure(
            "Peak memory on the large file",
            megabytes(large.peak_bytes),
            "",
            large.peak_bytes / 1e9,
            1,
            unit=" GB",
        ),
        memory_within("Peak memory against a tenth of the size", large, small, 1.3),
    ]
