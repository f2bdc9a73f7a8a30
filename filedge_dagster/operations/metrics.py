"""Writes the entries' figures in Prometheus' text format."""

from collections.abc import Mapping
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from filedge_dagster.audit.figures import EntryFigures
from filedge_dagster.audit.records import State


def prometheus_text(entries: Mapping[str, EntryFigures]) -> bytes:
    """Returns every metric for every entry. A missing time is 0."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"filedge_{name}", meaning, ["entry", *labels], registry=registry)

    deliveries = gauge("deliveries", "Deliveries in the audit.", "state")
    failures = gauge("standing_failures", "Failed deliveries that are still in the landing folder.")
    findings = gauge("standing_findings", "Findings that are neither cleared nor acknowledged.", "severity")
    alerts = gauge("unsent_alerts", "Alerts in the outbox.")
    committed = gauge("last_committed_timestamp_seconds", "When a delivery was last committed, or 0.")
    waiting = gauge("oldest_waiting_timestamp_seconds", "Since when the oldest delivery has waited, or 0.")
    for entry, figures in entries.items():
        for state in State:
            deliveries.labels(entry, state).set(figures.states[state])
        for severity in ("error", "warning"):
            findings.labels(entry, severity).set(figures.findings[severity])
        failures.labels(entry).set(figures.standing_failures)
        alerts.labels(entry).set(figures.unsent_alerts)
        committed.labels(entry).set(_seconds(figures.last_committed_at))
        waiting.labels(entry).set(_seconds(figures.oldest_waiting_at))
    return generate_latest(registry)


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0
