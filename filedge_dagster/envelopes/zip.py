"""Lists and reads the entries of a zip archive."""

import io
import lzma
import re
import stat
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, BinaryIO, cast
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from filedge_dagster.core.compression import BLOCK_BYTES, ConcatenatedStreams, lzma_decoder
from filedge_dagster.core.errors import BadInput
from filedge_dagster.envelopes.archive import ArchiveEntry, ArchiveStream
from filedge_dagster.envelopes.budget import Budget

_ERRORS = (BadZipFile, NotImplementedError, struct.error, zlib.error, lzma.LZMAError)
_ENCRYPTED, _LZMA_HAS_END_MARK, _UTF8_NAME = 0x1, 0x2, 0x800
_METHODS = {9: "Deflate64", 93: "zstd", 95: "xz", 98: "PPMd"}
_DIRECTORY_ENTRY, _END_RECORD = b"PK\x01\x02", b"PK\x05\x06"
_TAIL_BYTES = (1 << 16) + 22
"""The end record, and the longest comment that may follow it."""
_ENTRY_BYTES = 512
"""The room in the directory for each entry that the limit allows."""
_DOCUMENT_START = re.compile(rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)", re.DOTALL)


def zip_entries(stream: BinaryIO, head: bytes, place: str, budget: Budget) -> list[ArchiveEntry] | None:
    """Returns the entries in the archive's order, or None for a workbook or another office document."""
    source = ArchiveStream(stream, "zip")
    try:
        with source.decoding(place, *_ERRORS):
            with source.reading_headers(partial(_read_directory, place, budget)):
                archive = ZipFile(cast(BinaryIO, source))
            if _is_document(set(archive.namelist())):
                return None
            budget.add_entries(place, len(archive.infolist()))
            _check_directory(archive, source)
    except BadInput as error:
        if error.code == "corrupt_file" and _DOCUMENT_START.match(head):
            return None  # The workbook's reader says what is wrong with it.
        raise
    return [
        ArchiveEntry(
            _name(info), _is_file(info), info.file_size, True, partial(_blocks, archive, source, info)
        )
        for info in archive.infolist()
    ]


def _read_directory(place: str, budget: Budget, read: Callable[[int], bytes], size: int) -> bytes:
    """Refuses a directory with too many entries before the library makes an object of each."""
    if size > _TAIL_BYTES + budget.limits.archive_members * _ENTRY_BYTES:
        raise budget.too_many_entries(place)
    data = read(size)
    if size > _TAIL_BYTES and data.count(_DIRECTORY_ENTRY) > budget.limits.archive_members:
        raise budget.too_many_entries(place)
    return data


def _is_document(names: set[str]) -> bool:
    is_office = "[Content_Types].xml" in names or not names.isdisjoint({"xl/workbook.xml", "xl/workbook.bin"})
    return is_office or {"mimetype", "content.xml"} <= names


def _check_directory(archive: ZipFile, source: ArchiveStream) -> None:
    """Raises `BadZipFile` for damage that would hide an entry, which the library does not look for."""
    entries = archive.infolist()
    source.seek(max(0, source.seek(0, io.SEEK_END) - _TAIL_BYTES))
    tail = source.read(_TAIL_BYTES)
    (count,) = struct.unpack_from("<H", tail, tail.rindex(_END_RECORD) + 10)
    # Before the first entry there is at most the mark of a split archive, and so no other archive.
    start = min(
        (info.header_offset for info in entries), default=source.tell() - len(tail) + tail.rindex(_END_RECORD)
    )
    if count not in (len(entries) & 0xFFFF, 0xFFFF) or start > 4:
        raise BadZipFile
    for info in entries:
        _packed(archive, info).close()  # This compares the name with the one in the entry's own header.


def _name(info: ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # Linux and macOS write UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _is_file(info: ZipInfo) -> bool:
    return not (info.filename.endswith(("/", "\\")) or stat.S_ISLNK(info.external_attr >> 16))


def _packed(archive: ZipFile, info: ZipInfo) -> IO[bytes]:
    """Opens an entry's bytes as they lie in the archive."""
    raw = ZipInfo(info.orig_filename)
    raw.header_offset, raw.flag_bits = info.header_offset, info.flag_bits & _UTF8_NAME
    raw.compress_size = raw.file_size = info.compress_size
    return archive.open(raw)


def _blocks(archive: ZipFile, source: ArchiveStream, info: ZipInfo, place: str) -> Iterator[bytes]:
    if info.flag_bits & _ENCRYPTED:
        cause = "it is protected by a zip password. Ask for it without one, or encrypted with PGP"
        raise BadInput("unsupported_wrapping", f"{place}: {cause}")
    with source.decoding(place, *_ERRORS):
        stream, size, checksum = _open(archive, info, place), 0, 0
        has_own_check = info.compress_type in (ZIP_STORED, ZIP_DEFLATED)
        while size <= info.file_size and (block := stream.read(BLOCK_BYTES)):
            size += len(block)
            checksum = info.CRC if has_own_check else zlib.crc32(block, checksum)
            yield block
        if (size, checksum) != (info.file_size, info.CRC):
            raise BadZipFile


def _open(archive: ZipFile, info: ZipInfo, place: str) -> Any:
    method = info.compress_type
    if method in (ZIP_STORED, ZIP_DEFLATED):
        return archive.open(info)
    # The library would expand these two in memory, however far they grow.
    packed = _packed(archive, info)
    if method == ZIP_BZIP2:
        from bz2 import BZ2Decompressor

        return ConcatenatedStreams(packed.read, BZ2Decompressor)
    if method == ZIP_LZMA:
        size = -1 if info.flag_bits & _LZMA_HAS_END_MARK else info.file_size
        header = packed.read(9)[4:] + struct.pack("<q", size)
        return ConcatenatedStreams(packed.read, partial(lzma_decoder, lzma.FORMAT_ALONE), header)
    cause = f"it is compressed with {_METHODS.get(method, f'method {method}')}, which cannot be read"
    remedy = "Unpack the archive into the folder, or ask for a zip made with Deflate"
    raise BadInput("unsupported_wrapping", f"{place}: {cause}. {remedy}")
