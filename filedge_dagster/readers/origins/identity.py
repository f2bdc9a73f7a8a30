"""Gives the values from a file's path and header record without reading its rows."""

from collections.abc import Iterable

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.readers.contract import SourceFile
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.formats.text import text_blocks, without_footer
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
    for block in without_footer(text_blocks(blocks(PeekableStream(source.content), scan), scan), scan):
        if scan.records or not block.isspace():
            break
    return _as_text(OriginColumns(settings).values(scan, "header"))


def _as_text(values: Values) -> dict[str, str]:
    return {dest: canonical(value) for dest, value in values.items() if value is not None}
