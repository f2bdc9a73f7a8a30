"""The cases, in the order in which they run."""

from collections.abc import Callable

from benchmarks.cases import (
    audit,
    calendars,
    columns,
    corrections,
    deep,
    definitions,
    documents,
    growth,
    history,
    lakes,
    manifests,
    moose,
    orchestration,
    peers,
    postgres,
    rivet,
    wrappings,
)
from benchmarks.figures import Figure
from benchmarks.harness import Harness

CASES: dict[str, Callable[[Harness], list[Figure]]] = {
    "bulk": peers.bulk,
    "small": peers.small,
    "dagster-bulk": orchestration.bulk,
    "dagster-small": orchestration.small,
    "postgres": postgres.measure,
    "lakes-bulk": lakes.bulk,
    "lakes-small": lakes.small,
    "lakes-memory": lakes.memory,
    "tick": orchestration.tick,
    "memory": growth.memory,
    "rows": growth.more_rows,
    "files": growth.more_files,
    "audit": audit.measure,
    "grown": history.growth,
    "folders": history.folders,
    "trailer": columns.trailer,
    "rules": columns.rules,
    "wrapped": wrappings.speed,
    "wrapped-memory": wrappings.memory,
    "definitions": definitions.measure,
    "corrections": corrections.measure,
    "documents": documents.memory,
    "calendar": calendars.measure,
    "deep": deep.measure,
    "corpus": manifests.corpus_versions,
    "rejects": manifests.precept_rejects,
    "precept-runs": manifests.precept_runs,
    "precept-writes": manifests.precept_writes,
    "rivet": rivet.measure,
    "moose": moose.measure,
}
