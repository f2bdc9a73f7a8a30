"""Reports a change that was applied while its file was cut short, if the cut fell in its key."""

import re
from contextlib import closing
from typing import BinaryIO

from filedge_dagster.audit.records import Notice, Sighting, Topic
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.markers import Marker
from filedge_dagster.destinations.contract import ChangeKeys
from filedge_dagster.envelopes import Spool
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.plan.facts import Facts
from filedge_dagster.readers import CODE_COLUMN, ReadAgain, Reader, SourceFile
from filedge_dagster.storage.content import Contents


def report_cut_changes(
    context: RunContext, facts: Facts, contents: Contents, reader: Reader, keys: ChangeKeys
) -> None:
    """Applying the whole file mends any other value.

    A wrong key has changed another row, which nothing undoes.
    """
    notices = []
    for sighting in facts.arrivals:
        for id_, start in facts.starts_with.get(sighting.delivery_id, {}).items():
            cut = facts.markers.get(id_)
            if start is not Start.CUT or not (cut and cut.is_live and cut.in_table and cut.rows):
                continue
            if _changes_key(sighting, cut, contents, reader, keys):
                message = (
                    f"change {cut.rows:,} was applied while the file was cut short in its key, so it changed "
                    "the wrong row. To apply all change files again, drop the table"
                )
                finding = Finding.error("change_cut_short", cut.path, message)
                notices.append(Notice(finding, id_, sighting.provenance))
    if notices:
        with context.writing() as session:
            context.report(session, Topic.CUT_CHANGES, notices, ())


def _changes_key(whole: Sighting, cut: Marker, contents: Contents, reader: Reader, keys: ChangeKeys) -> bool:
    """Compares the last change up to the cut with the last change up to the end of that line."""
    size, rest = cut.payload_size or 0, b""
    try:
        start = Spool(encrypted=contents.is_encrypted)
        with closing(contents.payload(whole.path, whole.content_hash)) as blocks:
            for block in blocks:
                wanted = size - start.size
                start.write(block[:wanted])
                if re.search(rb"[\r\n]", rest := rest + block[wanted:]):
                    break
            before = _last_key(start.reader(), whole, reader, keys)
            start.write(re.split(rb"[\r\n]", rest, maxsplit=1)[0])
            return before != _last_key(start.reader(), whole, reader, keys)
    except (OSError, BadInput):
        return True


def _last_key(content: BinaryIO, file: Sighting, reader: Reader, keys: ChangeKeys) -> object:
    stream, last = (
        reader.open(
            SourceFile(file.path, file.content_hash, content, accepted=True, provenance=file.provenance)
        ),
        None,
    )
    while True:
        try:
            for batch in stream.batches():
                last = batch.select([*keys.keys, CODE_COLUMN]).slice(len(batch) - 1).to_pylist()
        except ReadAgain:
            continue
        return last
