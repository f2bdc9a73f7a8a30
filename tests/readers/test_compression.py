import gzip
import io
import re

import pyarrow as pa
import pytest

from filedge_dagster.core.compression import compression_of, decompressed
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits

PACK = {"gzip": gzip.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}


def payload(content, **limits):
    stream = io.BytesIO(content)
    data = b"".join(decompressed(stream, "a", Limits(**limits)))
    assert not stream.closed
    return data


@pytest.mark.parametrize("kind", PACK)
def test_every_member_is_read(kind):
    content = PACK[kind](b"ab") + PACK[kind](b"") + PACK[kind](b"cd")
    assert (compression_of(content), payload(content)) == (kind, b"abcd")


def test_plain_bytes_and_padded_gzip():
    assert [payload(b""), payload(b"ab"), payload(gzip.compress(b"ab") + bytes(512))] == [b"", b"ab", b"ab"]


@pytest.mark.parametrize("kind", PACK)
def test_a_stream_cut_off_anywhere_is_refused(kind):
    content = PACK[kind](b"id\n1\n")
    for size in range(4, len(content)):
        with pytest.raises(BadInput, match="corrupt_file: a: "):
            payload(content[:size])


@pytest.mark.parametrize("kind", PACK)
def test_the_error_of_the_stream_comes_through(kind):
    failure = OSError(5, "the disk is gone")

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise failure
            return super().read(size)

    with pytest.raises(OSError) as caught:
        list(decompressed(Failing(PACK[kind](b"id\n")), "a", Limits()))
    assert caught.value is failure


@pytest.mark.parametrize("kind", PACK)
def test_the_ratio_that_a_refusal_names_works(kind):
    data = bytes(8 << 20)
    with pytest.raises(BadInput, match="limit_exceeded") as caught:
        payload(PACK[kind](data), decompression_free_bytes=1000)
    ratio = int(re.search(r"limits.decompression_ratio: (\d+)", caught.value.detail)[1])
    assert payload(PACK[kind](data), decompression_free_bytes=1000, decompression_ratio=ratio) == data
