"""Counts the records of a file without loading it."""

from typing import BinaryIO

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.config.wrappings import WrappingSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers import ReadAgain, Reader, SourceFile
from filedge_dagster.readers.inference.detect import count_records
from filedge_dagster.readers.unwrap import unwrapped


def count_file(
    name: str,
    content: BinaryIO,
    settings: ReadSettings | None,
    limits: Limits,
    accepted: bool = False,
    *,
    wrapping: WrappingSettings | None = None,
) -> int | None:
    """Counts the records in a landed file, or in all its members. None if a format cannot be told.

    With `settings`, every value is checked too. Without, `wrapping` says how to unwrap it. Raises `BadInput`.
    """
    wrapping = wrapping or WrappingSettings()
    unwrapping = settings or ReadSettings(members=wrapping.members, pgp=wrapping.pgp, limits=limits)
    reader, total = settings and Reader(settings, dry_run=True), 0
    for source in unwrapped(SourceFile(name, "", content, accepted), unwrapping, distinct=True):
        if (count := _count(reader, source) if reader else count_records(source, limits)) is None:
            return None
        total += count
    return total


def _count(reader: Reader, source: SourceFile) -> int:
    stream = reader.open(source)
    while True:
        try:
            return sum(map(len, stream.batches())) + stream.report.quarantined_rows
        except ReadAgain:
            continue
