"""Counts the records of a file without loading it."""

from typing import BinaryIO

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers import ReadAgain, Reader, SourceFile
from filedge_dagster.readers.inference.detect import count_records


def count_file(
    name: str, content: BinaryIO, settings: ReadSettings | None, limits: Limits, accepted: bool = False
) -> int | None:
    """With `settings`, every value is checked too. None if the format cannot be told. Raises `BadInput`."""
    source = SourceFile(name, "", content, accepted)
    if settings is None:
        return count_records(source, limits)
    stream = Reader(settings, dry_run=True).open(source)
    while True:
        try:
            return sum(map(len, stream.batches())) + stream.report.quarantined_rows
        except ReadAgain:
            continue
