import bz2
import gzip
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest

from filedge_dagster.core.errors import BadInput
from tests.support.wrappings import tarred, unwrap, zipped

MIB = 1 << 20
CAPPED = """
import resource, sys
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
settings = ReadSettings(limits={"decompression_free_bytes": 64 << 20})
contents = Contents(folder := open_folder(sys.argv[1]), settings)
for path, info in sorted(folder.list().files.items()):
    print(path, contents.hash(path, info.size).problem.code)
"""


def zip_of(packed, method, size, copies=1):
    """A zip whose directory lists one entry's packed bytes `copies` times."""
    fields = struct.pack("<HHH4xIIIHH", 20, 0, method, 0, len(packed), size, 1, 0)
    entry = b"PK\3\4" + fields + b"a" + packed
    directory = (b"PK\1\2\0\0" + fields + bytes(14) + b"a") * copies
    count = min(copies, 0xFFFF)
    return entry + directory + b"PK\5\6" + struct.pack("<4xHHII2x", count, count, len(directory), len(entry))


def nested(depth):
    return zipped({"a": nested(depth - 1)}) if depth else b"1"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    zeros = bytes(16 * MIB)
    gzipped, deflated = gzip.compress(zeros), zlib.compress(zeros, wbits=-15)
    long_name = tarfile.TarInfo("x")
    long_name.type, long_name.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    bombs = {
        "bzip2": bz2.compress(zeros) * 10_000,
        "gzip-in-gzip": gzip.compress(gzipped * 500),
        "gzips-in-a-zip": zipped({str(number): gzipped for number in range(100)}),
        "overlapping-members": zip_of(deflated, zipfile.ZIP_DEFLATED, len(zeros), copies=5_000),
        "many-members": zip_of(b"", zipfile.ZIP_STORED, 0, copies=1_000_000),
        "passed-over-member": gzip.compress(tar_header(".a", 1 << 32)) + gzipped * 256,
        "deep": nested(40),
    }
    damaged = {
        "understated-size": zip_of(bz2.compress(zeros) * 10_000, zipfile.ZIP_BZIP2, 10),
        "long-name": gzip.compress(long_name.tobuf(tarfile.GNU_FORMAT)) + gzipped * 256,
    }
    for name, content in (bombs | damaged).items():
        (tmp_path / name).write_bytes(content)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, check=False
    )
    expected = dict.fromkeys(bombs, "limit_exceeded") | dict.fromkeys(damaged, "corrupt_file")
    assert dict(map(str.split, done.stdout.splitlines())) == expected, done.stderr


def tar_header(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf()


@pytest.mark.parametrize(
    ("content", "limits"),
    [
        (zipped({"a": b"1" * 100_000}), {"decompression_free_bytes": 1000, "decompression_ratio": 2}),
        (bz2.compress(b"1" * 1_000_000), {"decompression_free_bytes": 1000}),
        (zipped({"a.zip": zipped({"a": "1", "b": "2"})}), {"archive_members": 2}),
        (tarred({"a": "1", "b": "2"}), {"archive_members": 1}),
        (nested(9), {}),
    ],
    ids=["zip", "bzip2", "members of a zip", "members of a tar", "depth"],
)
def test_the_value_that_a_refusal_names_works(content, limits):
    with pytest.raises(BadInput, match="limit_exceeded") as caught:
        unwrap(content, limits=limits)
    key, value = re.search(r"set limits\.(\w+): (\d+)", caught.value.detail).groups()
    assert unwrap(content, limits=limits | {key: int(value)})
