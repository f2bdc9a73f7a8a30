"""Memory on a Parquet file with many columns."""

import json
from pathlib import Path

from benchmarks import rows
from benchmarks.figures import Figure, megabytes
from benchmarks.harness import Contender, Harness
from benchmarks.loaders import WAREHOUSE
from benchmarks.processes import COMMAND, PROGRAMS, PYTHON, Failed, Sample, run

_COLUMNS = 400
_VALUES = (
    "(hash(i, {n}) % 1000000)::bigint",
    "(hash(i, {n}) % 1000000) / 100",
    "'v' || hash(i, {n}) % 100000",
    "md5((i * {n})::text)",
)
_DIGEST = "select count(*), sum(hash(*columns('^c[0-9]'))) from {}"


def measure(harness: Harness) -> list[Figure]:
    """Peak memory on a Parquet file of 400 columns and 130,000 rows"""
    count = harness.scaled(130_000)
    home, expected = harness.input(f"wide-{count}", lambda home: _generate(home, count), __file__)

    def ours(folder: Path) -> Sample:
        pipeline = {
            "dir": str(home / "landing"),
            "format": "parquet",
            "dest_table": "wide",
            "settle_seconds": 0,
        }
        (folder / "filedge.yaml").write_text(json.dumps({"pipelines": {"wide": pipeline}}))
        return _checked(run([COMMAND, "run"], folder), folder / WAREHOUSE, expected)

    def floor(folder: Path) -> Sample:
        (folder / "landing").symlink_to(home / "landing")
        argv = [
            PYTHON,
            PROGRAMS / "load_with_duckdb.py",
            "bare.duckdb",
            "create table wide as from 'landing/*.parquet'",
        ]
        return _checked(run(argv, folder), folder / "bare.duckdb", expected)

    own, *bare = harness.race([Contender("Ours", ours), Contender("Bare DuckDB", floor, peer=True)]).values()
    other = f"{megabytes(bare[0].peak_bytes)} (bare DuckDB)" if bare else ""
    return [Figure("Peak memory", megabytes(own.peak_bytes), other, own.peak_bytes / 1e9, 1, unit=" GB")]


def _generate(home: Path, count: int) -> list[int]:
    """Writes integers, floats, short texts and long ones by turns, and returns their count and digest."""
    (home / "landing").mkdir()
    values = ", ".join(f"{_VALUES[n % len(_VALUES)].format(n=n)} as c{n}" for n in range(_COLUMNS))
    query = f"select {values} from range({count}) numbers(i)"
    with rows.connect() as connection:
        connection.sql(query).write_parquet(str(home / "landing/wide.parquet"))
        return list(connection.execute(_DIGEST.format(f"({query})")).fetchall()[0])


def _checked(sample: Sample, database: Path, expected: list[int]) -> Sample:
    with rows.connect(database) as connection:
        if list(connection.execute(_DIGEST.format("wide")).fetchall()[0]) != expected:
            raise Failed("loaded other rows than the file has")
    return sample
