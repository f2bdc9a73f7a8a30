"""Parses the CSV of a corpus manifest, as written or as a spreadsheet saved it."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask_text
from filedge_dagster.manifests.corpus.detect import COLUMNS, column_name
from filedge_dagster.manifests.documents import INCONSISTENT, MISSING_FIELD, RawManifest

MALFORMED = "manifest_malformed_csv"
ATTACHMENT = "#attachment="
TRUSTED_CERTAINTY = 4
SHA256 = re.compile(r"[0-9a-f]{64}")

_REQUIRED = COLUMNS[:4]
_CERTAINTY = re.compile(r"[0-5](?:[.,]0*)?(?:[eE][-+]?0+)?")
"""A whole number, also as a spreadsheet formats it."""
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
_SOURCES = ("llm", "override", "unrecorded", "")


class CorpusDocument(NamedTuple):
    """One row. Text that is absent is empty."""

    uri: str
    sha256: str
    source_url: str
    identifier: str = ""
    identifier_source: str = ""
    identifier_certainty: int | None = None

    @property
    def attachment(self) -> str:
        return unquote(self.uri.partition(ATTACHMENT)[2])

    @property
    def identity(self) -> tuple[str, str, str]:
        """Identifies the document across ingestions, by its hash or else URL, and attachment name."""
        return (self.sha256, "" if self.sha256 else self.source_url, self.attachment)

    @property
    def trusted(self) -> bool:
        certain = self.identifier_source == "llm" and (self.identifier_certainty or 0) >= TRUSTED_CERTAINTY
        return bool(self.identifier) and (certain or self.identifier_source == "override")


def parse_table(raw: RawManifest, limits: Limits, findings: list[Finding]) -> list[CorpusDocument]:
    """The documents, adding to `findings` for faulty rows. Raises `BadInput` if the table cannot be read."""
    rows = _rows(raw, limits)
    line, header = next(rows, (1, []))
    header = [column_name(name) for name in header]
    if lacking := [name for name in _REQUIRED if name not in header]:
        cause = (
            f"line {line}: the header lacks {', '.join(lacking)}. It must be the first row that is not empty"
        )
        raise BadInput(MISSING_FIELD, f"{raw.path}: {cause}")
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise BadInput(MALFORMED, f"{raw.path}: the header repeats {', '.join(repeated)}")
    places = [header.index(name) if name in header else len(header) for name in COLUMNS]
    documents, width = [], len(header)
    seen: dict[str, tuple[int, CorpusDocument]] = {}
    cells = header
    for line, cells in rows:
        if any(cells[width:]):
            raise BadInput(MALFORMED, f"{raw.path}: line {line}: {len(cells)} fields, but {width} columns")
        uri, sha256, url, identifier, source, score = (cells[i] if i < len(cells) else "" for i in places)
        certainty = int(score[0]) if _CERTAINTY.fullmatch(score) else None
        uri_shown, url, identifier = map(mask_text, (uri, url, identifier))
        document = CorpusDocument(uri_shown, sha256.lower(), url, identifier, source.lower(), certainty)
        documents.append(document)
        findings += _check_row(document, score, raw.path, line)
        first_line, first = seen.setdefault(uri, (line, document))
        if uri and first is not document:
            cause = f"line {line}: line {first_line} has the same uri, {uri}"
            if first.identity == document.identity:
                findings.append(Finding.warning("duplicate_document", raw.path, cause, uri_shown))
            else:
                findings.append(
                    Finding.error(INCONSISTENT, raw.path, f"{cause}, for another document", uri_shown)
                )
    # Spreadsheets leave out empty fields at the end of a row, but they do end the row.
    if len(cells) < width and not raw.original.endswith(("\n", "\r")):
        raise BadInput(MALFORMED, f"{raw.path}: line {line}: the file ends in the middle of a row")
    return documents


def _rows(raw: RawManifest, limits: Limits) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line that it starts on."""
    if "\0" in raw.original:
        raise BadInput(MALFORMED, f"{raw.path}: holds a NUL character")
    header = re.search(r"sha256|source.url|uri", raw.original[:65536], re.IGNORECASE)
    after = re.search(r"[,;\t]", raw.original[header.end() : header.end() + 200]) if header else None
    csv.field_size_limit(max(csv.field_size_limit(), min(limits.line_bytes, 2**31 - 1)))
    lines = (found[0] for found in _LINE.finditer(raw.original))  # A StringIO takes four bytes a character.
    reader = csv.reader(lines, delimiter=after[0] if after else ",", strict=True)
    line = 1
    too_long = (
        f"is longer than limits.line_bytes ({limits.line_bytes:,}). "
        f"Set it to {len(raw.original) + 1}, the file's length, to read this file"
    )
    try:
        for row in reader:
            if sum(map(len, row)) + len(row) > limits.line_bytes:
                raise BadInput("limit_exceeded", f"{raw.path}: line {line} {too_long}")
            cells = [cell.strip() for cell in row]
            if any(cells) and not (line == 1 and cells[0].lower().startswith("sep=")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise BadInput("limit_exceeded", f"{raw.path}: line {line} {too_long}") from error
        raise BadInput(MALFORMED, f"{raw.path}: line {line}: {error}") from error


def _check_row(document: CorpusDocument, score: str, path: str, line: int) -> Iterator[Finding]:
    key = document.uri or str(line)
    if not document.uri:
        yield Finding.error(MISSING_FIELD, path, f"line {line}: uri is empty", key)
    if not document.sha256 and not document.source_url:
        cause = f"line {line}: {document.uri} has neither a sha256 nor a source_url"
        yield Finding.error("document_without_identity", path, cause, key)
    if document.sha256 and not SHA256.fullmatch(document.sha256):
        cause = f"line {line}: sha256 {document.sha256[:80]!r} is not 64 hex digits"
        yield Finding.warning("cannot_verify", path, cause, key)
    if document.identifier_source not in _SOURCES:
        cause = f"identifier_source {document.identifier_source[:80]!r} is not llm, override or unrecorded"
    elif score and document.identifier_certainty is None:
        cause = f"identifier_certainty {score[:80]!r} is not a whole number from 0 to 5"
    elif not document.identifier and (document.identifier_source or score):
        cause = "there is a source or a certainty, but no document_identifier"
    else:
        return
    yield Finding.warning("invalid_provenance", path, f"line {line}: {cause}", key)
