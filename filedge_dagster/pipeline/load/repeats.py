"""Refuses a file that starts with another's rows, where their lines cannot show it.

That is so for formats without lines, and for text with a title, a footer or other records around its rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.markers import Marker
from filedge_dagster.core.row_samples import FIRST_DIGITS, sampled_rows, with_row
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load.source import LoadedRows, Slice
from filedge_dagster.pipeline.plan import doubts
from filedge_dagster.pipeline.plan.actions import Commit, Refusal
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.readers import ReadReport

Batches = Iterator[pa.Table | tuple[Marker, pa.Table]]


class RepeatCheck:
    """Samples the rows of one plan's files as they are read, and compares them before they commit."""

    def __init__(self, context: RunContext, pipeline: Pipeline) -> None:
        self._context = context
        self._is_on = pipeline.write_mode == "append" and not pipeline.replaces_files
        around = pipeline.header_record, pipeline.trailer_record, pipeline.skip_footer, pipeline.rows_matching
        self._is_always_needed = not pipeline.has_lines or any(around)
        self._samples: dict[str, str] = {}
        """The row samples of each file or member that has been read, by delivery id."""
        self._looked_up: set[str] = set()
        self._known: dict[str, dict[str, Marker]] = defaultdict(dict)
        """By first sample and id, the markers from the audit and those that this plan has confirmed."""

    def watch(self, loads: Sequence[tuple[Marker, LoadedRows | Exception]]) -> None:
        """Samples the rows that are in memory, and has the streams sampled as they are read."""
        found = []
        for marker, loaded in loads if self._is_on else ():
            if isinstance(loaded, Exception):
                continue
            if not isinstance(rows := loaded.rows, Slice):
                loaded.rows = partial(self._sampling, marker, rows)
            elif self._is_needed(report := loaded.report()):
                found.append(_sampled("", rows.table.slice(rows.start, report.rows), 0))
                self._samples[marker.delivery_id] = found[-1]
        self._look_up(found)

    def confirm(self, commit: Commit, report: ReadReport, facts: Facts) -> Commit | Refusal:
        """Adds the samples to a counted commit's markers, or refuses its file."""
        if not (self._is_on and commit.sighting and commit.load and self._is_needed(report)):
            return commit
        sampled = [
            m._replace(row_samples=self._samples.get(m.delivery_id) or None)
            for m in commit.parts or [commit.load]
        ]
        self._look_up([marker.row_samples or "" for marker in sampled])
        leaving = {marker.delivery_id for marker in commit.leaving}
        for place, marker in enumerate(sampled):
            earlier = facts.markers.get(marker.delivery_id)
            if commit.load.accepted or marker.origin or (earlier and earlier.is_live):
                continue
            others = [*self._staying(marker, facts, leaving), *sampled[:place]]
            if other := next((other for other in others if _overlap(marker, other)), None):
                return doubts.repeats_rows(commit.sighting, marker, other)
        self._remember(sampled)
        return commit._replace(parts=sampled) if commit.parts else commit._replace(load=sampled[0])

    def _is_needed(self, report: ReadReport) -> bool:
        return self._is_always_needed or report.dialect.get("header_row", 1) > 1

    def _sampling(self, marker: Marker, stream: Callable[[], Batches]) -> Batches:
        rows_before: dict[str, int] = {}
        for item in stream():
            owner, batch = item if isinstance(item, tuple) else (marker, item)
            before = rows_before.get(id_ := owner.delivery_id, 0)
            if not before or self._samples[id_]:
                self._samples[id_] = _sampled(self._samples[id_] if before else "", batch, before)
            rows_before[id_] = before + len(batch)
            yield item

    def _look_up(self, samples: Sequence[str]) -> None:
        if wanted := set(filter(None, samples)) - self._looked_up:
            with self._context.reading() as session:
                self._remember(list(session.markers.sharing_rows(wanted).values()))
            self._looked_up |= wanted

    def _remember(self, markers: Sequence[Marker]) -> None:
        for marker in markers:
            if marker.row_samples:
                self._known[marker.row_samples[:FIRST_DIGITS]][marker.delivery_id] = marker

    def _staying(self, marker: Marker, facts: Facts, leaving: set[str]) -> Iterator[Marker]:
        """Yields the markers with the same first row whose rows are in the table, or are about to be."""
        for other in list(self._known[(marker.row_samples or "")[:FIRST_DIGITS]].values()):
            latest = facts.markers.get(other.delivery_id, other)
            has_left = not latest.is_live and latest.sequence > other.sequence
            if not has_left and other.delivery_id not in leaving:
                yield other


def _overlap(one: Marker, other: Marker) -> bool:
    """Whether the one with fewer rows is the start of the other, as far as their samples show."""
    shorter, longer = (one, other) if one.rows < other.rows else (other, one)
    if not (shorter.row_samples and longer.row_samples) or one.skipped_rows or other.skipped_rows:
        return False
    return shorter.rows < longer.rows and longer.row_samples.startswith(shorter.row_samples)


def _sampled(samples: str, batch: pa.Table, rows_before: int) -> str:
    """Adds a batch to a file's samples. They are empty if Python cannot hold one of its values."""
    places = [row - rows_before for row in sampled_rows(rows_before, rows_before + len(batch))]
    if not places:
        return samples
    try:
        rows = pa.concat_tables(batch.slice(place, 1) for place in places).combine_chunks()
        columns = [_values(column) for column in rows.columns]
    except (pa.ArrowException, ValueError, OverflowError):
        return ""
    for values in zip(*columns, strict=True):
        samples = with_row(samples, values)
    return samples


def _values(column: pa.ChunkedArray) -> list[object]:
    if pa.types.is_timestamp(column.type):  # Python's own have no nanoseconds.
        column = column.cast(pa.int64())
    return list(column.to_pylist())
