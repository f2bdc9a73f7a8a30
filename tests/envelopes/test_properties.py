import bz2
import gzip
import io
import lzma
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filedge_dagster.core.errors import BadInput
from filedge_dagster.envelopes import spool
from filedge_dagster.envelopes.kinds import kind_of
from tests.support.wrappings import tarred, unwrap, zipped

repeatable = settings(max_examples=150, deadline=None, derandomize=True, database=None)
MEMBERS = {"a.csv": b"id\n1\n", "in/b.csv": b"id\n2\n" * 40}


@repeatable
@given(
    st.dictionaries(st.text("ab é漢", min_size=1, max_size=120), st.binary().map(b"id".__add__), min_size=1),
    st.sampled_from([zipped, tarred]),
    st.lists(
        st.sampled_from([gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)]), max_size=3
    ),
)
def test_what_is_wrapped_comes_out(members, pack, compressions):
    content = pack(members)
    for compress in compressions:
        content = compress(content)
    assert unwrap(content) == members


@repeatable
@given(
    st.text(st.characters(codec="cp1252", exclude_categories=["Cc"], include_characters="\t\r\n")),
    st.sampled_from(["utf-8", "cp1252", "utf-16"]),
)
def test_text_is_never_taken_for_a_wrapping(text, encoding):
    assert kind_of(text.encode(encoding)) is None


@pytest.mark.parametrize(
    "content",
    [zipped(MEMBERS), gzip.compress(tarred(MEMBERS), mtime=0), bz2.compress(zipped(MEMBERS))],
    ids=["zip", "tar.gz", "zip.bz2"],
)
def test_damage_anywhere_is_refused_or_changes_nothing(content):
    for at in range(10, len(content)):
        flipped = (content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :] for bit in (1, 0x80))
        for damaged in (content[:at], *flipped):
            with suppress(BadInput):
                assert unwrap(damaged) == MEMBERS, at


def test_a_tar_cut_anywhere_or_with_a_damaged_header_is_refused():
    content = tarred(MEMBERS)
    for damaged in [*(content[:size] for size in range(263, 2560, 7)), content.replace(b"in/b", b"in/c")]:
        with pytest.raises(BadInput, match="corrupt_file"):
            unwrap(damaged)


@repeatable
@given(
    st.lists(st.binary(max_size=40), max_size=6),
    st.lists(
        st.tuples(st.sampled_from([None, io.SEEK_SET, io.SEEK_END]), st.integers(0, 150), st.integers(-1, 60))
    ),
    st.booleans(),
)
def test_a_seekable_stream_reads_as_a_file_does(blocks, steps, encrypted):
    model = io.BytesIO(b"".join(blocks))
    with patch.object(spool, "IN_MEMORY_BYTES", 30):
        stream = spool.seekable(lambda: iter(blocks), encrypted=encrypted)
        for whence, offset, size in steps:
            if whence is not None:
                offset = -min(offset, len(model.getvalue())) if whence == io.SEEK_END else offset
                assert stream.seek(offset, whence) == model.seek(offset, whence)
            assert (stream.read(size), stream.tell()) == (model.read(size), model.tell())
