"""`Unwrapper` applies a pipeline's `members`, `pgp` and limits to its files."""

import io
import threading
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, BinaryIO

from filedge_dagster.config.wrappings import WrappingSettings
from filedge_dagster.core.compression import BLOCK_BYTES, compression_of, decompressed
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import hash_payload
from filedge_dagster.core.limits import Limits
from filedge_dagster.envelopes.budget import Budget
from filedge_dagster.envelopes.clear_texts import ClearTexts
from filedge_dagster.envelopes.inventory import Inventory
from filedge_dagster.envelopes.kinds import HEAD_BYTES, kind_of
from filedge_dagster.envelopes.selection import MemberGlob
from filedge_dagster.envelopes.spool import seekable
from filedge_dagster.envelopes.walk import Payload as Payload
from filedge_dagster.envelopes.walk import Walk

if TYPE_CHECKING:
    from filedge_dagster.envelopes.pgp import ClearText, Decrypter


class Unwrapper:
    """Takes the wrappings off files, given as seekable streams. Threads may share one.

    Its methods and streams raise `BadInput` for a file's faults, and `ConfigError` for a key's. Given a
    file's `content_hash`, they reuse the clear text that `survey` decrypted.
    """

    def __init__(self, settings: WrappingSettings, limits: Limits) -> None:
        self.glob = MemberGlob(settings.members)
        self._pgp = settings.pgp
        self._needs_signature = bool(settings.pgp and settings.pgp.signer)
        self._limits = limits
        self._clear_texts = ClearTexts()
        self._decrypter: Decrypter | None = None
        self._lock = threading.Lock()

    def payloads(self, stream: BinaryIO, name: str, content_hash: str = "") -> Iterator[Payload]:
        """Yields a file's one payload, or each member of an archive that is data: at least one."""
        inventory, is_empty = Inventory(name, self.glob), True
        for payload in self._data(stream, inventory, None, content_hash):
            is_empty = False
            yield payload
        if is_empty:
            raise inventory.no_members()

    def named(
        self,
        stream: BinaryIO,
        name: str,
        wanted: Collection[str],
        member: str | None = None,
        content_hash: str = "",
    ) -> Iterator[Payload]:
        """Yields the members with these names, whatever `members` says. `member` names a file of a folder."""
        walk = self._walk(stream, name, _leads_to(wanted), content_hash)
        try:
            yield from (self._checked(walk, payload) for payload in walk.payloads(Payload(stream, member)))
        finally:
            self.forget(content_hash)

    def stored(self, stream: BinaryIO, name: str, wanted: set[str], content_hash: str) -> Iterator[Payload]:
        """Yields the members with these names as their archive stores them, with their own wrappings on."""
        walk = self._walk(stream, name, _leads_to(wanted), content_hash)._replace(left_wrapped=wanted)
        return (payload for payload in walk.payloads(Payload(stream)) if payload.member in wanted)

    def survey(
        self, stream: BinaryIO, inventory: Inventory, member: str | None = None, content_hash: str = ""
    ) -> None:
        """Hashes a file's payloads into `inventory`, or records there why it cannot be unwrapped."""
        if inventory.problem:
            return
        try:
            for payload in self._data(stream, inventory, member, content_hash, keep=member is None):
                own_hash, _, fingerprint = hash_payload(_blocks(payload.stream))
                inventory.add(payload.member, own_hash, fingerprint)
        except BadInput as error:
            inventory.problem = error.with_traceback(None)
            self.forget(content_hash)

    def forget(self, content_hash: str) -> None:
        """Drops the clear text that is kept for a file."""
        self._clear_texts.drop(content_hash)

    def is_bare(self, head: bytes) -> bool:
        """Whether a file that starts like this is its own payload."""
        return not (self._needs_signature or kind_of(head[:HEAD_BYTES]))

    def is_readable(self, stream: BinaryIO, name: str) -> bool:
        """Whether a file is bare, a workbook or compressed once, all of which a reader takes as they are."""
        if self._needs_signature:
            return False
        try:
            kind = kind_of(head := _head(stream))
            if kind == "zip":
                walk = self._walk(stream, name, lambda *_: False)
                return any(walk.payloads(Payload(stream)))
            if kind and kind == compression_of(head):
                return not kind_of(next(decompressed(stream, name, self._limits, HEAD_BYTES), b""))
            return not kind
        except BadInput:
            return False
        finally:
            stream.seek(0)

    def deferred(self, stream: BinaryIO, name: str, content_hash: str) -> BinaryIO:
        """Returns the payload of a file without members, as a stream that unwraps it when it is read."""

        def blocks() -> Iterator[bytes]:
            payload = next(self.payloads(stream, name, content_hash))
            if payload.member is not None:
                # An archive is read this way only if it could not be unwrapped when it was hashed.
                self.survey(stream, inventory := Inventory(name, self.glob))
                cause = "it could not be unwrapped when it was found, but now can. Requeue it"
                raise inventory.problem or BadInput("file_changed", f"{name}: {cause}")
            yield from _blocks(payload.stream)
            self.forget(content_hash)

        return seekable(blocks, encrypted=self._pgp is not None)

    def decrypted(self, stream: BinaryIO, name: str) -> BinaryIO:
        """Returns a file with only its outer PGP taken off. If it has none, or `pgp` is unset, the file."""
        count, payload = Budget(_size(stream), self._limits).meter(name), Payload(stream)
        if self._pgp and kind_of(_head(stream)) == "pgp":
            return self._decrypt("", False, payload, name, count).spool.reader()
        stream.seek(0)
        return stream

    def check_keys(self) -> None:
        """Raises `ConfigError` if a key that `pgp` refers to, or the extra, is missing."""
        if self._pgp:
            self._keys("")

    def _data(
        self,
        stream: BinaryIO,
        inventory: Inventory,
        member: str | None,
        content_hash: str,
        keep: bool = False,
    ) -> Iterator[Payload]:
        """Yields the payloads that are data, and notes the other members in `inventory`."""
        if member is not None and not inventory.may_hold_data(member, _size(stream)):
            return
        walk = self._walk(stream, inventory.name, inventory.may_hold_data, content_hash, keep)
        for payload in walk.payloads(Payload(stream, member)):
            if payload.member is None or inventory.is_data(payload.member):
                yield self._checked(walk, payload)

    def _walk(
        self,
        stream: BinaryIO,
        name: str,
        is_opened: Callable[[str, int], bool],
        content_hash: str = "",
        keep: bool = False,
    ) -> Walk:
        return Walk(
            name, Budget(_size(stream), self._limits), is_opened, partial(self._decrypt, content_hash, keep)
        )

    def _checked(self, walk: Walk, payload: Payload) -> Payload:
        if self._needs_signature and not payload.is_signed:
            cause = (
                "it has no valid signature by pgp.signer" if "pgp" in payload.layers else "it is not signed"
            )
            remedy = "Ask the sender to sign it or, if their key has changed, set the new one and requeue it"
            raise BadInput("bad_signature", f"{walk.place(payload.member)}: {cause}. {remedy}")
        return payload

    def _decrypt(
        self, content_hash: str, keep: bool, message: Payload, place: str, count: Callable[[int], None]
    ) -> "ClearText":
        key = content_hash if message.layers == ("pgp",) else ""
        clear = self._clear_texts.get(key) or self._keys(place).decrypt(message.stream, place, count)
        if key and keep:
            self._clear_texts.keep(key, clear)
        return clear

    def _keys(self, place: str) -> "Decrypter":
        if self._pgp is None:
            remedy = 'Give the pipeline your secret key, as in pgp: {key: "secrets:/path/to/key.asc"}'
            raise BadInput("decryption_failed", f"{place}: it is a PGP message, and pgp is not set. {remedy}")
        with self._lock:
            if self._decrypter is None:
                from filedge_dagster.envelopes.pgp import Decrypter

                self._decrypter = Decrypter(self._pgp)
            return self._decrypter


def _leads_to(wanted: Collection[str]) -> Callable[[str, int], bool]:
    """Returns a test for the wanted members, and for the archives that they are in."""
    starts = {start for name in wanted for start in accumulate(name.split("/"), "{}/{}".format)}
    return lambda name, size: name in starts


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.read, BLOCK_BYTES), b"")


def _head(stream: BinaryIO) -> bytes:
    stream.seek(0)
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return head


def _size(stream: BinaryIO) -> int:
    return stream.seek(0, io.SEEK_END)
