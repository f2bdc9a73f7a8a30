"""The two workloads, loaded into DuckDB by the peers and by us."""

from benchmarks import landings, loaders
from benchmarks.figures import Figure, faster, within
from benchmarks.harness import Harness

DLT_WITH_ARROW = "dlt, custom Arrow reader"


def bulk(harness: Harness) -> list[Figure]:
    """8 CSV files of 250,000 rows"""
    landing = landings.bulk(harness)
    dlt = loaders.dlt(landing, "read_csv_duckdb")
    times = harness.race([loaders.ours(landing), loaders.floor(landing), dlt, loaders.filedge(landing)])
    ours = times[loaders.OURS]
    return [
        *faster("Speed against Filedge", ours, times.get("Filedge"), 13),
        *faster("Speed against dlt", ours, times.get("dlt"), 2.5),
        *within("Time against bare DuckDB", ours, times.get("Bare DuckDB"), 1.3),
    ]


def small(harness: Harness) -> list[Figure]:
    """2,000 NDJSON files of 50 rows"""
    landing = landings.small(harness)
    dlts = loaders.dlt(landing, "read_jsonl"), loaders.dlt(landing, "read_json_arrow", DLT_WITH_ARROW)
    times = harness.race([loaders.ours(landing), loaders.floor(landing), *dlts, loaders.filedge(landing)])
    ours = times[loaders.OURS]
    return [
        *faster("Speed against Filedge", ours, times.get("Filedge"), 18),
        *faster("Speed against dlt", ours, times.get("dlt"), 6),
        *faster("Speed against dlt with a custom Arrow reader", ours, times.get(DLT_WITH_ARROW), 1),
        *within("Time against bare DuckDB", ours, times.get("Bare DuckDB"), 1.6),
    ]
