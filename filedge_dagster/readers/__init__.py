"""Bytes to typed Arrow tables. See docs/reading.md."""

from filedge_dagster.readers.contract import (
    CODE_COLUMN,
    DOUBTS,
    CodeColumn,
    ReadAgain,
    ReadReport,
    SourceFile,
    TooLarge,
    WholeFile,
)
from filedge_dagster.readers.inference.detect import count_records
from filedge_dagster.readers.inference.suggest import UnloadableFile, suggest_settings
from filedge_dagster.readers.reader import Reader
from filedge_dagster.readers.stream import RowStream

__all__ = [
    "CODE_COLUMN",
    "DOUBTS",
    "CodeColumn",
    "ReadAgain",
    "ReadReport",
    "Reader",
    "RowStream",
    "SourceFile",
    "TooLarge",
    "UnloadableFile",
    "WholeFile",
    "count_records",
    "suggest_settings",
]
