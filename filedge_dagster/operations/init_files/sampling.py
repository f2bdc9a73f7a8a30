"""Opens some of a feed's files, through their wrappings, and compares them with each other."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import islice, permutations

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder
from filedge_dagster.operations.init_files.feeds import Layout
from filedge_dagster.readers import SourceFile
from filedge_dagster.readers.formats.payload import PeekableStream, blocks
from filedge_dagster.readers.inference.detect import detect_table, format_of, text_scan
from filedge_dagster.readers.inference.documents import xml_elements
from filedge_dagster.readers.inference.suggest import shared_layout
from filedge_dagster.readers.names import fold
from filedge_dagster.readers.unwrap import unwrapped

MEMBERS_READ = 200
_COMPARED_BYTES = 1 << 20


def opened(folder: Folder, path: str, given: ReadSettings, stack: ExitStack) -> list[SourceFile]:
    """Returns a file's payload, or its first members. They can be read until `stack` is closed."""
    payloads = unwrapped(SourceFile(path, "", stack.enter_context(folder.open(path))), given)
    return list(islice(payloads, MEMBERS_READ))


def layout_of(source: SourceFile, given: ReadSettings) -> Layout | None:
    """Returns a file's format and column names, or None if it is blank or cannot be read."""
    with suppress(BadInput):
        if format_of(source, given) == "xml":
            # One file may have no record, or only one, so all its elements are compared.
            return Layout("xml", frozenset(xml_elements(source, given)))
        settings, names, _ = detect_table(source._replace(accepted=True), shared_layout([source], given)[0])
        kind = "csv" if settings.format == "tsv" else str(settings.format)
        names = [f"{len(names)} columns"] if settings.header_row == 0 else names
        may_be_a_line = kind == "json" and not given.format
        line = layout_of(source, given.model_copy(update={"format": "ndjson"})) if may_be_a_line else None
        return Layout(kind, frozenset(map(fold, names)), line) if names else None
    return None


def reason_against_dates(
    sources: Sequence[SourceFile], given: ReadSettings, rows_are_dated: bool
) -> str | None:
    """Returns why a date from the path could do harm, as by loading some rows twice, or None."""
    if rows_are_dated and len({source.name for source in sources}) == 1:
        return "one name shows no rule, and the rows have dates of their own"
    heads = []
    for source in sources:
        whole, head = hashlib.sha256(), b""
        for block in blocks(PeekableStream(source.content), text_scan(source, given)):
            whole.update(block)
            head += block[: _COMPARED_BYTES - len(head)]
        if len(head.split(b"\n", 1)[-1].strip()):  # A file of only its header starts every other.
            heads.append((source.name, head, whole.digest()))
    for (name, head, digest), (other, longer, other_digest) in permutations(heads, 2):
        if name == other or not longer.startswith(head):
            continue
        if digest != other_digest:
            return (
                f"{other!r} starts with the lines of {name!r}, which would then load twice. "
                "If each file takes "
                "the place of those before, set write_mode: truncate, or upsert with keys"
            )
        if rows_are_dated:
            return f"{other!r} equals {name!r}, dates in its rows and all, and would then load twice"
    return None
