"""Loading definitions from a large Moose manifest."""

from pathlib import Path
from typing import Any

from benchmarks.figures import Figure, within
from benchmarks.harness import Contender, Harness
from benchmarks.landings import DEFINITIONS
from benchmarks.loaders import OURS
from benchmarks.processes import PROGRAMS, PYTHON, Failed, Sample, run
from tests.support import moose

_BARE = """import dagster as dg

defs = dg.Definitions(assets=[dg.AssetSpec(["app", f"node_{{n}}"]) for n in range({count})])
"""


def measure(harness: Harness) -> list[Figure]:
    """Loading definitions with a Moose manifest of 2,000 nodes"""
    count = harness.scaled(2_000)

    def ours(folder: Path) -> Sample:
        moose.write(folder / "analytics", _manifest(count))
        (folder / "filedge.yaml").write_text("moose: {app: {dir: analytics}}\n")
        return _load(folder, DEFINITIONS, count + 1)  # The manifest is an asset too.

    def bare(folder: Path) -> Sample:
        return _load(folder, _BARE.format(count=count), count)

    times = harness.race([Contender(OURS, ours), Contender("Bare specs", bare, peer=True)])
    return within("Loading definitions against bare `AssetSpec`s", times[OURS], times.get("Bare specs"), 1.5)


def _load(folder: Path, definitions: str, expected: int) -> Sample:
    (folder / "definitions.py").write_text(definitions)
    sample = run([PYTHON, PROGRAMS / "count_assets.py"], folder)
    if (found := int(sample.output.split()[-1])) != expected:
        raise Failed(f"defined {found:,} assets, not {expected:,}")
    return sample


def _manifest(count: int) -> dict[str, Any]:
    """Flows that have a node of every type, and a row of streams to make up the number."""
    flows, rest = divmod(count, len(moose.ATTRS))
    document: dict[str, Any] = moose.chain(rest)
    for n in range(flows):
        nodes = {kind: moose.new_node(kind, f"{kind}_{n}") for kind in moose.ATTRS}
        nodes["table"]["attrs"]["physical_name"] = f"rides_{n}"
        nodes["materialized_view"]["attrs"]["select_from"] = [f"rides_{n}", f"external_table_{n}"]
        nodes["consumption_api"]["attrs"]["query_spec"]["tables_referenced"] = [f"materialized_view_{n}"]
        document["nodes"] += nodes.values()
        document["edges"] += [moose.new_edge(f"{a}_{n}", kind, f"{b}_{n}") for a, kind, b in moose.EDGES]
    return document
