"""Fills an audit with invented deliveries: `python -m tests.report.invented URL COUNT`."""

import hashlib
import json
import sys
from datetime import timedelta

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import Delivery, Event, Sighting, now
from filedge_dagster.completeness.ranges import Chains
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
        delivery = Delivery(content_hash, path, 9000, at, at, "COMMITTED", dest_table="items", row_count=500)
        if failed := n % 101 == 100:
            delivery.state, delivery.error_message = "FAILED", f"invalid_value: {path}: line 2"
        deliveries.append(delivery)
        outcome = "failed" if failed else "loaded"
        sightings.append(Sighting(path, content_hash, 9000, at, outcome=outcome, provenance=claims))
        events.append(Event(content_hash, delivery.state.lower(), path, delivery.error_message or "500 rows"))
    with Audit(url) as audit, audit.writing("orders") as books:
        books.deliveries.add(deliveries)
        books.sightings.add(sightings)
        books.deliveries.note(events, "invented")
        books.findings.settle("ranges", Chains(books.sightings.with_ranges(superseded=False)).notices())


if __name__ == "__main__":
    fill(sys.argv[1], int(sys.argv[2]))
