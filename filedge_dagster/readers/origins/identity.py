"""Gives the values from a file's path and records without reading its rows."""

from collections import deque
from collections.abc import Iterable

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.data_lines import between_records, counting_lines
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.names import ColumnMatcher
from filedge_dagster.readers.origins.columns import OriginColumns, Values
from filedge_dagster.readers.origins.values import canonical
from filedge_dagster.readers.scan import FileScan


def path_values(settings: ReadSettings, paths: Iterable[str]) -> list[dict[str, str] | BadInput]:
    """Returns each path's values as canonical text by `dest`, or the error that fails its file.

    A null is left out. A redrop file has no values, since its rows carry their own.
    """
    origins, matcher = OriginColumns(settings), ColumnMatcher(())
    results: list[dict[str, str] | BadInput] = []
    for path in paths:
        scan = FileScan(path, settings, matcher)
        try:
            results.append({} if scan.is_redrop else _as_text(origins.values(scan, "path")))
        except BadInput as error:
            results.append(error.with_traceback(None))
    return results


def header_values(settings: ReadSettings, source: SourceFile) -> dict[str, str]:
    """Returns the values from a file's header record, as `path_values` does. Raises `BadInput`."""
    top_only = settings.model_copy(update={"trailer_record": None, "skip_footer": None})
    matcher = ColumnMatcher(settings.columns)
    scan = FileScan(source.name, top_only, matcher, accepted=source.accepted, member=source.member)
    if scan.is_redrop or not settings.columns_from("header"):
        return {}
    for block in between_records(blocks(PeekableStream(source.content), scan), scan):
        if scan.records or not block.isspace():
            break
    return _as_text(OriginColumns(settings).values(scan, "header"))


def read_records(source: SourceFile, scan: FileScan) -> None:
    """Notes a file's header and trailer record on `scan`, without parsing the rows. Raises `BadInput`."""
    deque(counting_lines(between_records(blocks(PeekableStream(source.content), scan), scan), scan), maxlen=0)


def _as_text(values: Values) -> dict[str, str]:
    return {dest: canonical(value) for dest, value in values.items() if value is not None}
