"""Bytes to typed Arrow tables. See docs/reading.md."""

from filedge_dagster.readers.contract import (
    CODE_COLUMN,
    DOUBTS,
    CodeColumn,
    ReadAgain,
    Reading,
    ReadReport,
    Source,
    TooLarge,
)
from filedge_dagster.readers.explore import count_records
from filedge_dagster.readers.reader import Reader
from filedge_dagster.readers.stream import Stream
from filedge_dagster.readers.suggest import UnfitFile, suggest_settings

__all__ = [
    "CODE_COLUMN",
    "DOUBTS",
    "CodeColumn",
    "ReadAgain",
    "ReadReport",
    "Reader",
    "Reading",
    "Source",
    "Stream",
    "TooLarge",
    "UnfitFile",
    "count_records",
    "suggest_settings",
]
