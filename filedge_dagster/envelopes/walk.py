"""One pass through the wrappings of one landed file, from the outside in."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from filedge_dagster.core.compression import decompressed
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.printable import printable
from filedge_dagster.envelopes.archive import ArchiveEntry
from filedge_dagster.envelopes.budget import Budget
from filedge_dagster.envelopes.kinds import HEAD_BYTES, UNSUPPORTED, kind_of
from filedge_dagster.envelopes.selection import normalized
from filedge_dagster.envelopes.spool import seekable

if TYPE_CHECKING:
    from filedge_dagster.envelopes.pgp import ClearText


class Payload(NamedTuple):
    """A file, or a member of one, with some of its wrappings taken off."""

    stream: BinaryIO
    """Seekable, and readable for as long as the landed file is open."""
    member: str | None = None
    """Its name, after the names of the archives around it. None outside an archive."""
    layers: tuple[str, ...] = ()
    """The wrappings that are off, outermost first."""
    is_signed: bool = False


class Walk(NamedTuple):
    """Finds the payloads in a file."""

    name: str
    budget: Budget
    is_opened: Callable[[str, int], bool]
    """Says, from a member's name and size, whether to look into it."""
    decrypt: "Callable[[Payload, str, Callable[[int], None]], ClearText]"
    left_wrapped: Collection[str] = ()
    """The members to yield as their archive stores them."""

    def payloads(self, outer: Payload) -> Iterator[Payload]:
        """Yields what is inside `outer`, with every wrapping off."""
        stream, place = outer.stream, self.place(outer.member)
        stream.seek(0)
        kind = kind_of(head := stream.read(HEAD_BYTES))
        stream.seek(0)
        entries: Iterable[ArchiveEntry] | None = None
        if kind == "zip":
            from filedge_dagster.envelopes.zip import zip_entries

            entries = zip_entries(stream, head, place, self.budget)
            stream.seek(0)
        if kind is None or (kind == "zip" and entries is None):
            yield outer
            return
        if kind in UNSUPPORTED:
            remedy = "Unpack it into the folder, or ask for zip, tar, gzip, bzip2, xz, zstd or a PGP message"
            raise BadInput("unsupported_wrapping", f"{place}: it is packed with {kind}. {remedy}")
        inner = outer._replace(layers=(*outer.layers, kind))
        self.budget.check_depth(place, len(inner.layers))
        if kind == "tar":
            from filedge_dagster.envelopes.tar import tar_entries

            entries = tar_entries(stream, place, self.budget)
        if entries is not None:
            yield from self._members(inner, entries)
        elif kind == "pgp":
            yield from self.payloads(self._decrypted(inner, place))
        else:
            yield from self.payloads(self._decompressed(inner, place))

    def place(self, member: str | None) -> str:
        """Returns the words with which a message about the file, or a member of it, starts."""
        return self.name if member is None else f"{self.name}: member '{printable(member[-300:])}'"

    def _members(self, archive: Payload, entries: Iterable[ArchiveEntry]) -> Iterator[Payload]:
        def chosen() -> Iterator[tuple[str, ArchiveEntry]]:
            for entry in entries:
                name = normalized(f"{archive.member or ''}/{entry.name}")
                if entry.is_file and self.is_opened(name, entry.size):
                    self.budget.add_bytes(self.place(archive.member), entry.size * entry.is_packed)
                    yield name, entry

        # A zip states all its sizes at the start, so one that is too large is refused before it is read.
        for name, entry in list(chosen()) if isinstance(entries, list) else chosen():
            stream = _stream(archive, partial(entry.blocks, self.place(name)))
            member = archive._replace(stream=stream, member=name)
            yield from [member] if name in self.left_wrapped else self.payloads(member)

    def _decompressed(self, packed: Payload, place: str) -> Payload:
        count = self.budget.meter(place)

        def blocks() -> Iterator[bytes]:
            size = packed.stream.seek(0)
            for block in decompressed(packed.stream, place, self.budget.limits):
                count(size := size + len(block))
                yield block

        return packed._replace(stream=_stream(packed, blocks))

    def _decrypted(self, message: Payload, place: str) -> Payload:
        clear = self.decrypt(message, place, self.budget.meter(place))
        return message._replace(stream=clear.spool.reader(), is_signed=message.is_signed or clear.is_signed)


def _stream(outer: Payload, produce: Callable[[], Iterator[bytes]]) -> BinaryIO:
    return seekable(produce, encrypted="pgp" in outer.layers)
