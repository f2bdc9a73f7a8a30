import hashlib
import os

import pytest

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Start
from filedge_dagster.core.paths import natural_order
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.scan import scan
from tests.support.zone import put

PASSED_OVER = [
    ".a.csv",
    "_SUCCESS",
    "~$a.xlsx",
    "a.tmp",
    "a.PART",
    "a.filepart",
    "a.crdownload",
    "_tmp/a.csv",
]


def sha(content):
    return hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("*", ["a.csv", "b.txt"]),
        ("*.csv", ["a.csv"]),
        ("*/*.csv", ["x/a.csv"]),
        ("**/*.csv", ["a.csv", "x/a.csv", "x/y/a.csv"]),
        ("x/**", ["x/a.csv", "x/y/a.csv"]),
        ("_tmp/*", ["_tmp/a.csv"]),
    ],
)
def test_what_a_scan_takes(tmp_path, pattern, paths):
    for name in ["a.csv", "a.csv.manifest.json", "b.txt", "x/a.csv", "x/y/a.csv", *PASSED_OVER]:
        put(tmp_path / name, "")
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "dangling.csv").symlink_to("nowhere")
    (tmp_path / "loop.csv").symlink_to("loop.csv")
    (tmp_path / "x/up").symlink_to(".")
    assert sorted(scan(open_folder(tmp_path), pattern).paths) == paths


def test_natural_order():
    names = ["day2", "Day9", "day10", "day10a", "x/1"]
    assert sorted(set(names), key=natural_order) == names


@pytest.mark.parametrize("path", ["../secret", "/etc/hostname", "link", "folder/secret"])
def test_no_path_leads_outside(tmp_path, path):
    secret = put(tmp_path / "secret", "")
    put(tmp_path / "in/a", "")
    (tmp_path / "in/link").symlink_to(secret)
    (tmp_path / "in/folder").symlink_to(tmp_path)
    with pytest.raises(BadInput, match="unsafe_path"):
        open_folder((tmp_path / "in").as_uri()).open(path)


def test_opening_a_pipe_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "a")
    with pytest.raises(FileNotFoundError):
        open_folder(tmp_path).open("a")


@pytest.mark.parametrize("size", [0, 10, 5 << 20])
def test_a_hash_is_of_the_file_that_was_listed(tmp_path, size):
    put(tmp_path / "a", content := os.urandom(size))
    contents = Contents(open_folder(tmp_path), ReadSettings())
    content_hash, fingerprint, *_ = contents.hash("a", size)
    assert (content_hash, fingerprint.size) == (sha(content), size)
    assert contents.read("a", sha(content), size) == content
    with pytest.raises(FileChanged):
        contents.hash("a", size + 1)


@pytest.mark.parametrize("sized", [True, False])
def test_prefixes_are_found_with_or_without_their_sizes(tmp_path, sized):
    put(tmp_path / "a", whole := b"1\r\n2\r\n3")
    earlier = {sha(start): len(start) if sized else None for start in (b"1\r\n", b"1\r\n2", b"7\r\n")}
    found = Contents(open_folder(tmp_path), ReadSettings()).starts("a", sha(whole), earlier, raw=True)
    assert found == dict.fromkeys(list(earlier)[:2], Start.WHOLE_LINES)


@pytest.mark.parametrize("reads", [[], [0], [0, 100_000], [150_000, 0], [0, 100_000, 50_000]])
def test_a_hashing_stream_notices_a_change_however_it_is_read(tmp_path, reads):
    path = put(tmp_path / "a", content := os.urandom(300_000))
    contents = Contents(open_folder(tmp_path), ReadSettings())

    def read_then(change):
        with contents.stream("a", sha(content)) as stream:
            for offset in reads:
                stream.seek(offset)
                assert stream.read(100_000) == content[offset : offset + 100_000]
            path.write_bytes(content + change)
            stream.confirm()

    read_then(b"")
    with pytest.raises(FileChanged):
        read_then(b"more")
