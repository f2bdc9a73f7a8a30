"""Copies of an object store's manifests, so that an unchanged one is not requested again."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from filedge_dagster.audit.shelf import Shelf
from filedge_dagster.audit.tables import memos

_PREFIX = "copy of "


class Copy(NamedTuple):
    signature: str
    text: str


class Copies(Shelf):
    def all(self) -> dict[str, Copy]:
        query = sa.select(memos.c.key, memos.c.value).where(memos.c.pipeline == self.entry)
        rows = self.connection.execute(query.where(memos.c.key.startswith(_PREFIX)))
        return {key.removeprefix(_PREFIX): Copy(*value) for key, value in rows}

    def update(self, fresh: Mapping[str, Copy], gone: Collection[str]) -> None:
        if stale := [{"name": _PREFIX + path} for path in (*fresh, *gone)]:
            named = memos.c.pipeline == self.entry, memos.c.key == sa.bindparam("name")
            self.connection.execute(memos.delete().where(*named), stale)
        self._insert(memos, [{"key": _PREFIX + path, "value": list(copy)} for path, copy in fresh.items()])
