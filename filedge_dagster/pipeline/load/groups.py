"""Decides which files are read in memory, and which commits share a transaction."""

from collections.abc import Iterator, Mapping

from filedge_dagster.audit.records import Sighting
from filedge_dagster.core.members import distinct
from filedge_dagster.pipeline.plan.actions import Commit

STREAM_BYTES = 8 << 20
"""Files up to this size are read in memory, many at once. Larger ones are streamed."""
GROUP_BYTES = 32 << 20
GROUP_FILES = 5000
_STREAM_DISCOUNT = 8
"""What a streamed file's size is divided by when it counts towards `GROUP_BYTES`.

It is not held in memory. It still counts, since a bad file in its transaction has it read again.
"""


def fits_in_memory(sighting: Sighting) -> bool:
    """Whether a file, or the only content of an archive, is small enough to be read with others."""
    has_one_payload = not sighting.members or len(distinct(sighting.members)) == 1
    return has_one_payload and sighting.size_in_memory <= STREAM_BYTES


def groups(commits: list[Commit], limits: Mapping[str, int], *, ordered: bool) -> Iterator[list[Commit]]:
    """Yields the commits that share a transaction: as many as fit in memory, and fewer after a death."""

    def limit(commit: Commit) -> int:
        return limits.get(commit.load.delivery_id, GROUP_FILES) if commit.load else GROUP_FILES

    group: list[Commit] = []
    size, most = 0, GROUP_FILES
    # Where order is free, the files that were in flight at a death go last.
    for commit in commits if ordered or not limits else sorted(commits, key=limit, reverse=True):
        weight, own_limit = _weight(commit), limit(commit)
        if group and (size + weight > GROUP_BYTES or len(group) >= most or own_limit != most):
            yield group
            group, size = [], 0
        group.append(commit)
        size, most = size + weight, own_limit
    if group:
        yield group


def _weight(commit: Commit) -> int:
    size = commit.sighting.size_in_memory if commit.load and commit.sighting else 0
    return size if size <= STREAM_BYTES else size // _STREAM_DISCOUNT
