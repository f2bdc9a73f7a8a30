"""The format of corpus entries: a pair of manifests for each ingestion into a database."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

from filedge_dagster.audit.state import CorpusHistory
from filedge_dagster.config.observed import Corpus
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import Provenance
from filedge_dagster.manifests import corpus
from filedge_dagster.manifests.corpus import detect
from filedge_dagster.manifests.documents import RawManifest
from filedge_dagster.pipeline.discover.summaries import load_summaries, store_summaries
from filedge_dagster.pipeline.formats.observed import Observation, ObservedFormat, without_long_text
from filedge_dagster.storage import open_folder

NAMES_KEPT = 200
Summaries = dict[str, "corpus.IngestionSummary"]
"""By the stem of the pair."""


class CorpusFormat(ObservedFormat[Corpus]):
    """Reads only the pairs that have changed, and holds the documents of at most two ingestions at a time."""

    reading: dict[str, list["corpus.IngestionSummary"]]
    """Each database's ingestions, oldest first, the refused ones too."""

    def observe(self, folder: Folder, listing: Listing, recorded: dict[str, str]) -> Observation:
        context, entry, self._pairs = self.context, self.entry, detect.pairs(listing)
        self._read: Callable[[str], corpus.Ingestion | None] = lru_cache(2)(
            lambda stem: corpus.read_pair(folder, listing, self._pairs[stem], entry.limits, entry.encoding)
        )
        with context.reading() as session:
            stored = load_summaries(session, corpus.IngestionSummary, context.config)
        summaries, manifests = self._summarize(listing, stored, recorded)
        databases = defaultdict(list)
        for stem in sorted(summaries, key=lambda stem: summaries[stem].age):
            databases[summaries[stem].database].append(stem)
        self.reading, histories, findings = {}, {}, []
        for database, stems in databases.items():
            mismatches = self._check_documents(stems[-1], summaries[stems[-1]], listing)
            newest = replace(summaries[stems[-1]], findings=summaries[stems[-1]].findings + mismatches)
            sound = [stem for stem in stems if (newest if stem == stems[-1] else summaries[stem]).ok]
            if any(summaries[stem].changes is None for stem in sound):
                histories[database] = self._compare(database, sound, summaries, stored)
            newest = replace(newest, changes=summaries[stems[-1]].changes)
            self.reading[database] = [*(summaries[stem] for stem in stems[:-1]), newest]
            findings += [finding for summary in self.reading[database] for finding in summary.findings]
            changes = summaries[sound[-1]].changes if sound else None
            for found in changes["findings"] if changes else ():
                findings.append(replace(Finding(**found), path=summaries[sound[-1]].path))
        with context.writing() as session:
            session.state.replace(CorpusHistory, histories)
            store_summaries(session, summaries, stored, context.config)
        owners = {path: _provenance(summary) for summary in summaries.values() for path in summary.hashes}
        return Observation(owners, manifests, findings)

    def _summarize(
        self, listing: Listing, stored: Summaries, recorded: dict[str, str]
    ) -> tuple[Summaries, list[RawManifest]]:
        """Returns a summary of each pair, and the files that were read to make them."""
        summaries, manifests = {}, list[RawManifest]()
        for stem, pair in self._pairs.items():
            earlier = stored.get(stem)
            is_same = earlier and earlier.signatures == corpus.signatures_of(pair, listing)
            if earlier and is_same and earlier.ok and earlier.hashes.items() <= recorded.items():
                summaries[stem] = earlier
            elif ingestion := self._read(stem):
                summary = corpus.summarize(ingestion, pair, listing, earlier)
                if not self._waits(summary, earlier, listing):
                    summaries[stem] = summary
                    manifests += map(without_long_text, ingestion.manifests)
                elif earlier:
                    summaries[stem] = earlier
        return summaries, manifests

    def _waits(
        self, summary: "corpus.IngestionSummary", earlier: "corpus.IngestionSummary | None", listing: Listing
    ) -> bool:
        """Whether a pair is left for a later run, since its other half may yet come.

        Every run waits rather than show a version that may never have existed. Only a sensor's run waits
        rather than report an error.
        """
        if not (
            corpus.awaits_other_half(summary, earlier) and (summary.ok or self.context.wait_for_manifests)
        ):
            return False
        arrived = max((listing.files[path].arrived for path in summary.signatures), default=0)
        if abs(time.time() - arrived) >= self.entry.manifest_wait_seconds:
            return False
        until = arrived + self.entry.manifest_wait_seconds
        self.waiting_until = min(self.waiting_until or until, until)
        self.context.result.waiting += 1
        return True

    def _check_documents(
        self, stem: str, summary: "corpus.IngestionSummary", listing: Listing
    ) -> list[Finding]:
        """Hashes the documents in `documents_dir`, which can change while their manifest does not."""
        is_current = summary.signatures == corpus.signatures_of(self._pairs[stem], listing)
        if not (self.entry.documents_dir and is_current):
            return []
        return corpus.check_documents(open_folder(self.entry.documents_dir), self._ingestion(stem))[1]

    def _compare(
        self, database: str, stems: list[str], summaries: Summaries, stored: Summaries
    ) -> CorpusHistory:
        """Gives each summary its `changes` from the ingestion before, whose files it may have overwritten."""
        with self.context.reading() as session:
            history = session.state.get(CorpusHistory, database)
        known, changes = history.changes, {}
        first_new = max(
            (n for n, stem in enumerate(stems, 1) if summaries[stem].identity in known), default=0
        )
        for n, stem in enumerate(stems):
            summary, overwritten = summaries[stem], stored.get(stem)
            if (found := summary.changes or known.get(summary.identity)) is None:
                earlier = history.snapshot if n == first_new else None
                if n and n != first_new:
                    earlier = corpus.snapshot(self._ingestion(stems[n - 1]))
                found = _changes(corpus.diff(earlier, self._ingestion(stem)), earlier is None)
                if overwritten and overwritten.changes and _completes(summary, overwritten):
                    found |= {key: overwritten.changes[key] for key in ("counts", "documents")}
            changes[summary.identity] = found
            summaries[stem] = replace(summary, changes=found)
        is_newer = first_new < len(stems)
        return CorpusHistory(
            corpus.snapshot(self._ingestion(stems[-1])) if is_newer else history.snapshot, changes
        )

    def _ingestion(self, stem: str) -> "corpus.Ingestion":
        if ingestion := self._read(stem):
            return ingestion
        raise Unavailable(
            "landing_unavailable", f"{self.context.folder.locate(stem)}: changed while it was read"
        )


def _completes(summary: "corpus.IngestionSummary", overwritten: "corpus.IngestionSummary") -> bool:
    """Whether a pair's YAML has come so late that its CSV was already taken with the YAML before."""
    is_same_table = summary.hashes.get(summary.path) == overwritten.hashes.get(summary.path)
    return overwritten.lacks_own_yaml and is_same_table


def _provenance(summary: "corpus.IngestionSummary") -> Provenance:
    finished, count = summary.facts["extracted_at"], summary.facts["documents"]
    return Provenance("1", "corpus", summary.database, finished_at=finished, record_count=count)


def _changes(difference: "corpus.IngestionDiff", is_first: bool) -> dict[str, Any]:
    lists = {key: names for key, names in difference.as_json().items() if key != "substrate_changed"}
    return {
        "counts": {key: len(names) for key, names in lists.items()},
        "documents": {key: names[:NAMES_KEPT] for key, names in lists.items()},
        "substrate_changed": difference.substrate_changed,
        "findings": list(map(asdict, difference.findings)),
        "is_first": is_first,
    }
