"""One run of a pipeline."""

import hashlib
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from filedge_dagster.audit.books import Books
from filedge_dagster.audit.records import Notice
from filedge_dagster.audit.tables import storable
from filedge_dagster.completeness.ranges import Chains
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.findings import Finding
from filedge_dagster.ingest.engine import Demand
from filedge_dagster.ingest.files.examine import ARRIVALS, UNREADABLE, Examiner, unreadable_memo
from filedge_dagster.ingest.files.watch import Watch, missing_files, silence
from filedge_dagster.ingest.journal import Journal
from filedge_dagster.ingest.loading import LoadingEngine
from filedge_dagster.ingest.registration import Examination
from filedge_dagster.ingest.run import Shard
from filedge_dagster.ingest.steps import Feed, Item
from filedge_dagster.storage.content import Contents
from filedge_dagster.storage.scan import scan

if TYPE_CHECKING:
    from filedge_dagster.ingest.ledger import Ledger

RANGES = "ranges"
SILENCE = "silence"


class FileEngine(LoadingEngine[Pipeline]):
    @cached_property
    def contents(self) -> Contents:
        return Contents(self.folder)

    @property
    def by_key(self) -> bool:
        return self.entry.write_mode == "cdc"

    @property
    def shares(self) -> int:
        """How many runs may work at once. Where one file's fate hangs on another path's, only one."""
        pipeline = self.entry
        on_postgres = (
            self.run.audit.on_postgres and pipeline.connector and pipeline.connector.type == "postgres"
        )
        ordered = (
            pipeline.write_mode != "append"
            or pipeline.on_reused_name == "replace"
            or pipeline.on_overlap == "hold"
        )
        return pipeline.max_parallel_runs if on_postgres and pipeline.dest_table and not ordered else 1

    def examine(self) -> Examination:
        with self.run.reading() as books:
            retry = self.stale_failures(books)
        return Examiner(self.run, self.entry, self.contents).examine(retry)

    def register(self, examination: Examination) -> None:
        super().register(examination)
        self.check_silence()

    def check_silence(self) -> None:
        with self.run.writing() as books:
            self.run.settle(books, SILENCE, silence(self.run.name, self.entry, books))

    def feed(self, ledger: "Ledger") -> Feed:
        from filedge_dagster.ingest.files.feed import FileFeed

        return FileFeed(self.run, self.entry, ledger, self.contents)

    def verify_only(self, journal: Journal, items: list[Item]) -> None:
        from filedge_dagster.ingest.files.handover import verify

        verify(self.run, self.entry, self.contents, journal, items)

    def conclude(self, books: Books) -> None:
        snapshots = self.entry.write_mode == "truncate"
        notices = Chains(books.sightings.with_ranges(superseded=snapshots), snapshots=snapshots).notices()
        held = {d.content_hash: d for d in books.deliveries.unfinished("PENDING") if d.held}
        for content_hash, seen in books.sightings.of(held).items():
            said = str(held[content_hash].error_message).removeprefix("range_overlap: ")
            at = next((s for s in reversed(seen) if said.startswith(f"{s.path}: ")), seen[-1])
            finding = Finding.warning("range_overlap", at.path, said.removeprefix(f"{at.path}: "))
            notices.append(Notice(finding, "", at.provenance))
        if self.run.shard and (gaps := {n.finding for n in notices if n.finding.code == "range_gap"}):
            new = gaps.difference(books.findings.standing(RANGES))
            if new and self._others_have_work(books):
                notices = [notice for notice in notices if notice.finding not in new]
        self.run.settle(books, RANGES, notices)

    def _others_have_work(self, books: Books) -> bool:
        """Files in other shares may fill a gap, so the last share to finish is the one to raise it."""
        look = scan(self.folder, self.entry.file_pattern)
        changed, _ = Watch(self.entry, books, remote=self.folder.remote).changes(look)
        refused = {subject for _, subject in books.findings.subjects(UNREADABLE)}
        waiting = {*changed, *books.sightings.open()}
        return any(not self.run.owns(path) and storable(path) not in refused for path in waiting)

    def demand(self) -> Demand:
        look, shares = scan(self.folder, self.entry.file_pattern), self.shares
        workers = [None, *(str(Shard(n + 1, shares)) for n in range(shares))]
        with self.run.reading() as books:
            watch = Watch(self.entry, books, remote=self.folder.remote)
            work = dict.fromkeys(self.backlog(books), "")
            unreadable = {
                pair for w in workers for pair in (books.memos.get(unreadable_memo(w)) or {}).items()
            }
            refused = {subject for _, subject in books.findings.subjects(UNREADABLE)}
            standing = {subject for _, subject in books.findings.subjects(ARRIVALS)}
            expected = set(map(storable, [*missing_files(self.entry, books, look), *look.unsafe_links]))
        changed, gone = watch.changes(look)
        cleared = refused.difference(map(storable, changed)) if refused else ()
        work |= dict.fromkeys([*gone, *(standing ^ expected), *cleared], "")
        for path in changed:
            info = look.files[path]
            early = watch.seconds_to_settle(look, path) or watch.awaits_sidecar(look, path, info.modified)
            tried = refused and (name := storable(path)) in refused and (name, info.signature) in unreadable
            if not early and not tried:
                # A run waits from the file's arrival, so the work changes when that wait is over.
                awaited = watch.awaits_sidecar(look, path, info.arrived)
                work[path] = f"{info.signature} {watch.sidecar_signature(look, path)} {awaited}"
        digests: dict[Shard | None, hashlib._Hash] = defaultdict(hashlib.sha256)
        for path in sorted(work):
            digests[Shard.holding(path, shares) if shares > 1 else None].update(
                ascii((path, work[path])).encode()
            )
        return {shard: digest.hexdigest()[:16] for shard, digest in digests.items()}
