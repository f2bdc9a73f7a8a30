"""Fills an audit with invented deliveries: `python -m tests.report.invented URL COUNT`."""

import hashlib
import json
import sys
from datetime import timedelta

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery, HistoryEvent, Sighting, Topic, now
from filedge_dagster.completeness.chains import Chains
from filedge_dagster.core.provenance import Provenance
from tests.support.zone import event


def hash_of(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def fill(url, count):
    """One a minute, on four partitions, each with a sidecar. Every 101st failed, and leaves a gap."""
    deliveries, sightings, events, start = [], [], [], now() - timedelta(minutes=count)
    for n in range(count):
        path, content_hash, at = f"orders-{n:06}.csv", hash_of(n), start + timedelta(minutes=n)
        first = n // 4 * 500
        span = {"topic": "orders", "partition": n % 4, "start_offset": first, "end_offset": first + 500}
        payload = json.dumps(event("kafka/shop", span, at.isoformat(), record_count=500))
        claims = Provenance("1", "kafka", "shop", "sink", f"run-{n}", None, None, 500, span, None, payload)
        delivery = Delivery(
            content_hash, content_hash, path, 9000, at, at, "COMMITTED", dest_table="items", row_count=500
        )
        if failed := n % 101 == 100:
            delivery.state, delivery.error_code, delivery.error_detail = "FAILED", "invalid_value", "line 2"
        deliveries.append(delivery)
        outcome = "failed" if failed else "loaded"
        sightings.append(
            Sighting(
                path, content_hash, 9000, at, delivery_id=content_hash, outcome=outcome, provenance=claims
            )
        )
        events.append(
            HistoryEvent(content_hash, delivery.state.lower(), path, delivery.error_message or "500 rows")
        )
    with Audit(url) as audit, audit.writing("orders") as session:
        session.deliveries.add(deliveries)
        session.sightings.add(sightings)
        session.deliveries.add_history(events, "invented")
        stored = session.sightings.present_at([sighting.path for sighting in sightings]).values()
        session.ranges.count([sighting for sighting in stored if sighting.outcome == "loaded"])
        session.findings.settle(Topic.RANGES, Chains(session.ranges.all()).notices())


if __name__ == "__main__":
    fill(sys.argv[1], int(sys.argv[2]))
