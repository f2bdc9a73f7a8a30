"""Decodes a document, whose lines may be of any length."""

import codecs
from collections.abc import Iterator
from itertools import chain

import webencodings

from filedge_dagster.readers.scan import FileScan


def document_text(blocks: Iterator[bytes], scan: FileScan, encoding: str | None) -> Iterator[str]:
    """Yields the text, decoded by its byte order mark, or else as `encoding`, or else as UTF-8."""
    name, line = {None: "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-16-le"}.get(encoding, encoding), 1
    assert name
    texts: Iterator[str]
    try:
        if name.startswith("utf-32"):  # webencodings would take its mark for that of UTF-16.
            texts = codecs.iterdecode(blocks, name)
        else:
            fallback = webencodings.Encoding(name, codecs.lookup(name))
            texts, used = webencodings.iter_decode(blocks, fallback, errors="strict")
            name = used.codec_info.name
        scan.report.dialect["encoding"] = name
        first = next(texts, "")
        if "\0" in first[:2] and first[:4].strip("\0")[:1] in tuple("[{<"):
            cause = "there are NUL bytes between its letters. Set encoding: utf-16-le, utf-16-be or utf-32"
            raise scan.refuse("invalid_encoding", cause)
        for text in chain([first], texts):
            line += text.count("\n")
            yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        cause = f"not {name} text, or cut off. Set encoding to the one it was saved in, such as cp1252"
        raise scan.refuse("invalid_encoding", f"line {line}: {cause}") from None
