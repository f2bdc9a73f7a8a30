"""Unwraps a file for the commands that read one outside a run."""

import io
from collections.abc import Iterator

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.envelopes import Unwrapper
from filedge_dagster.envelopes.inventory import Inventory
from filedge_dagster.readers.contract import SourceFile


def unwrapped(source: SourceFile, settings: ReadSettings, *, distinct: bool = False) -> Iterator[SourceFile]:
    """Yields a landed file as a reader takes it or, for an archive, each member that is data.

    There is at least one, and each stays readable while `source` is open. With `distinct`, members that
    repeat another's content are left out, as in a load. Raises `BadInput`, or `ConfigError` for a key.
    """
    stream = io.BytesIO(source.content) if isinstance(source.content, bytes) else source.content
    unwrapper = Unwrapper(settings, settings.limits)
    if unwrapper.is_readable(stream, source.name):
        yield source
        return
    if distinct:
        unwrapper.survey(
            stream, inventory := Inventory(source.name, unwrapper.glob), content_hash=source.name
        )
        _, members = inventory.identify()
        if inventory.problem:
            raise inventory.problem
        left = set({member.payload_hash: member.name for member in reversed(members or ())}.values())
    for payload in unwrapper.payloads(stream, source.name, source.name):
        if distinct and payload.member is not None:
            if payload.member not in left:
                continue
            left.remove(payload.member)
        yield source._replace(content=payload.stream, member=payload.member)
