"""Lays out Rivet's incremental runs as strips, with the gaps and overlaps that the audit has recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from filedge_dagster.audit.export import DeliveryRow, Row, SightingRow
from filedge_dagster.core.redact import redact
from filedge_dagster.report.strips import seams

_REPEATS = ("range_overlap", "export_restarted")


class RivetIncrement(NamedTuple):
    delivery: DeliveryRow
    sighting: SightingRow

    def bound(self, name: str) -> str:
        return redact(str((self.sighting.source_range or {}).get(f"cursor_{name}", "")))


def is_increment(delivery: DeliveryRow, sighting: SightingRow) -> bool:
    """Whether a delivery is a Rivet run with a cursor that is live, or that failed and is still there."""
    if sighting.producer != "rivet" or "cursor_high" not in (sighting.source_range or {}):
        return False
    return delivery.disposition in (None, "live") and (delivery.state != "FAILED" or sighting.present)


def rivet_strips(runs: Sequence[RivetIncrement], findings: Sequence[Row]) -> Iterator[dict[str, Any]]:
    chains = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.sighting.finished_at or ""):
        source = f"{run.sighting.source_type}/{run.sighting.source_name}"
        chains[run.delivery.pipeline, source, run.sighting.path.rpartition("/")[0]].append(run)
    for (entry, source, prefix), chain in sorted(chains.items()):
        gaps = [finding for finding in findings if (finding.pipeline, finding.code) == (entry, "range_gap")]
        slots: list[dict[str, Any] | None] = []
        for run in chain:
            before = (gap for gap in gaps if f"/{gap.path}".endswith(f"/{run.sighting.path}"))
            slots += [{"code": gap.code, "message": gap.message, "reason": gap.reason} for gap in before]
            slots.append(_failure(run.delivery))
        width = 1 / len(slots)
        yield {
            "entry": entry,
            "source": source,
            "part": prefix,
            "first": f"cursor {low}" if (low := chain[0].bound("low")) else "the beginning",
            "last": chain[-1].bound("high"),
            "extent": [len(chain), "run"],
            "seams": seams([n * width for n in range(len(slots))]),
            "marks": [mark | {"place": [n * width, width]} for n, mark in enumerate(slots) if mark],
        }


def _failure(delivery: DeliveryRow) -> dict[str, Any] | None:
    if delivery.state != "FAILED":
        return None
    code = "range_overlap" if delivery.error_code in _REPEATS else "range_gap"
    return {"code": code, "message": delivery.error_message}
