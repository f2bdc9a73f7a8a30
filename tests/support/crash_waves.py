"""Lands wave after wave of files for runs that will be killed, and checks the table and the audit."""

import hashlib
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

from filedge_dagster import load_project
from filedge_dagster.audit import queries
from filedge_dagster.audit.database import Audit
from filedge_dagster.operations.alerts import drain
from filedge_dagster.operations.reconcile import reconcile
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.runner import Runner
from tests.support.zone import COLUMNS, Zone, event, rows_csv

MODES = ("append", "truncate", "cdc", "upsert")
CDC = {
    "write_mode": "cdc",
    "columns": [*COLUMNS, {"source": "seq", "type": "integer"}],
    "cdc": {
        "keys": ["id"],
        "sequence_by": "seq",
        "operation_column": "op",
        "operations": {"insert": ["i"], "update": ["u"], "delete": ["d"]},
    },
}
START = datetime(2026, 6, 1, 12, tzinfo=UTC)
LATEST = "2026-06-02T12:00:00Z"
"""The time of the bad files. An older snapshot could be superseded unread, and so never fail."""
SIZES = (15, 15, 15, 80)
"""Rows in a wave's files. Under `SMALL_GROUP_BYTES` two share a transaction, and the last is streamed."""


class Waves:
    """Each wave has new files, a copy, a bad file, and a file that grows or a snapshot that is sent again."""

    def __init__(self, zone, mode, inbox, seed=0):
        self.zone, self.mode, self.inbox = zone, mode, inbox
        self.random = random.Random(seed)
        self.number = self.last_id = 0
        self.contents, self.log, self.rows = {}, [], []
        keys = {"cdc": CDC, "upsert": {"write_mode": mode, "keys": ["id"]}}.get(mode, {"write_mode": mode})
        self.keys = {"source_manifest": "required", "retry_cap": 50, **keys}
        zone.configure(**self.keys)
        zone.set(alerts=[{"to": [inbox.address()]}])
        self.project = load_project(zone.file)

    def rival(self):
        """A project that loads the same folder into the same table, with an audit and a lock of its own."""
        connector = self.project.connector.model_dump(exclude_unset=True)
        rival = Zone(self.zone.root / "rival", connector)
        rival.configure(dir=str(self.zone.landing), **self.keys)
        return rival

    def land(self):
        self.number += 1
        self.inbox.alerts.clear()
        files = [self._records(size) for size in SIZES]
        for index, records in enumerate(files):
            self._drop(f"{self.number}-{index}.csv", records)
        self.zone.drop(f"{self.number}-9-bad.csv", self._text(files[0]) + "oops\n", event(at=LATEST))
        if self.mode == "truncate":
            self._drop(f"{self.number}-4-again.csv", files[1])
            self.rows = files[1]
            return
        self._drop(f"{self.number}-4-copy.csv", files[0])
        if self.mode == "upsert":
            self.rows += [record for records in files for record in records]
            return
        self.log += (growth := self._records(3))
        self._drop("log.csv", self.log)
        self.rows += [record for records in (*files, growth) for record in records]

    def check_whole(self):
        """What must hold at any moment: no delivery is in the table in part, or twice."""
        found = self.zone.rows("id, _source_file_hash")
        assert len({number for number, _ in found}) == len(found), "a row is there twice"
        counts = Counter(content_hash for _, content_hash in found)
        if self.mode in ("append", "truncate"):
            assert counts == {content_hash: self.contents[content_hash] for content_hash in counts}
        if self.mode == "truncate":
            assert len(counts) == 1 or (self.number == 1 and not counts)

    def finish(self, alerts=(1,)):
        """Run once. The table must then be right, the audit agree, and the bad file be alerted."""
        with Audit(self.project.audit_db_url) as audit:
            runner = Runner(RunContext(self.project, "orders", audit))
            result = runner.run()
            assert drain(self.project, audit) == 0
            assert result.error is None
            assert self.zone.rows("id, name") == self._expected()
            assert reconcile(runner).findings == []
            assert runner.format.pending_work() == {}
            with audit.connect() as connection:
                status = queries.status(connection)
        states = [status[state] for state in ("PENDING", "PROCESSING", "COMMITTED", "FAILED")]
        assert states == [0, 0, len(self.contents), self.number]
        assert len(self.inbox.alerts) in alerts
        assert all(f"{self.number}-9-bad.csv" in text for text in self.inbox.texts())

    def _records(self, count):
        first, self.last_id = self.last_id, self.last_id + count
        numbers = range(first, self.last_id)
        if self.mode == "upsert":
            return list(zip(self.random.sample(range(80 + 20 * self.number), count), numbers, strict=True))
        if self.mode != "cdc":
            return list(numbers)
        sequences = (self.random.randrange(10**4) * 10**6 + number for number in numbers)
        return [
            (self.random.randrange(20 * (self.number + 1)), s, self.random.choice("iud")) for s in sequences
        ]

    def _text(self, records):
        if self.mode == "upsert":
            return "id,name\n" + "".join(f"{key},{number}\n" for key, number in records)
        if self.mode != "cdc":
            return rows_csv(*records)
        return "id,name,seq,op\n" + "".join(f"{key},{seq % 10**6},{seq},{op}\n" for key, seq, op in records)

    def _drop(self, name, records):
        text = self._text(records)
        self.contents[hashlib.sha256(text.encode()).hexdigest()] = len(records)
        # Under `upsert` a file's time gives its order, whichever run sees it first.
        at = START + timedelta(seconds=records[0][1] if self.mode == "upsert" else 0)
        self.zone.drop(name, text, event(at=at.isoformat(), record_count=len(records)))

    def _expected(self):
        if self.mode == "upsert":
            return sorted((key, str(number)) for key, number in dict(self.rows).items())
        if self.mode != "cdc":
            return [(number, f"name {number}") for number in sorted(self.rows)]
        latest = {key: (seq, op) for key, seq, op in sorted(self.rows)}
        return [(key, str(seq % 10**6)) for key, (seq, op) in latest.items() if op != "d"]
