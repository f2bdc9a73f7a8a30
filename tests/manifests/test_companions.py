"""Checksum and control files, as the tools that write them spell them."""

import hashlib
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filedge_dagster.manifests.claims import parse_count
from filedge_dagster.manifests.companions.checksums import Checksum, ChecksumFile
from filedge_dagster.manifests.companions.control import ControlFile
from filedge_dagster.storage.companions import stems

MD5 = hashlib.md5(b"x").hexdigest()
IN_PAIRS = " ".join(MD5[at : at + 2] for at in range(0, 32, 2))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        MD5,
        f"{MD5.upper()}\r\n",
        f"md5:{MD5}",
        f"# Made by job {'0' * 32}\n{MD5} *a.csv\r\n",
        f"MD5(a.csv)= {MD5}\n",
        f"a.csv {MD5}",
        f"MD5 hash of a.csv:\r\n{MD5}\r\nCertUtil: -hashfile command completed successfully.\r\n",
        f"MD5 hash of file {'1' * 32}.csv:\r\n{IN_PAIRS}\r\n",
        f"\r\nAlgorithm  Hash  Path\r\n---------  ----  ----\r\nMD5   {MD5.upper()}   C:\\out\\a.csv\r\n",
        f"Algorithm : MD5\r\nHash      : {MD5.upper()}\r\nPath      : C:\\out\\a.csv\r\n",
        f'"Algorithm","Hash","Path"\r\n"MD5","{MD5}","C:\\out\\a.csv"\r\n',
    ],
)
def test_every_spelling_gives_the_one_digest(text, encoding):
    assert [entry[:2] for entry in ChecksumFile(text.encode(encoding)).entries] == [("md5", MD5)]


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
@pytest.mark.parametrize("flags", [[], ["--binary"], ["--tag"]])
def test_what_coreutils_writes_is_read_back(tmp_path, algorithm, flags):
    names = ["a b.csv", "(1) = x.csv", "back\\slash.csv", "line\nbreak.csv", "é.csv", f"{MD5}.csv"]
    for name in names:
        (tmp_path / name).write_text(name)
    listing = subprocess.check_output([f"{algorithm}sum", *flags, *names], cwd=tmp_path)
    for name in names:
        digest = hashlib.new(algorithm, name.encode()).hexdigest()
        assert ChecksumFile(listing).naming(name) == [Checksum(algorithm, digest, name)]


def test_a_name_is_found_below_the_senders_folders_and_its_last_line_counts():
    lines = [f"{'1' * 32}  /out/a.csv", f"{'2' * 32}  /out/aa.csv", f"{MD5}  C:\\out\\a.csv"]
    assert [line.digest for line in ChecksumFile("\n".join(lines).encode()).naming("a.csv")] == [MD5]


@given(st.binary(max_size=200) | st.text("0af ()=*\\\n", max_size=200).map(str.encode))
def test_any_bytes_give_only_whole_digests(content):
    for algorithm, digest, _ in ChecksumFile(content).entries:
        assert len(bytes.fromhex(digest)) == hashlib.new(algorithm).digest_size


@given(st.integers(0, 10**15), st.sampled_from(["{}", "{:020}", " {} ", "{:,}", "+{}"]))
def test_a_count_is_read_however_it_is_padded(count, form):
    assert parse_count(form.format(count)) == str(count)


@pytest.mark.parametrize("text", ["", "-1", "1.5", "12,34", "1,234.567", "two", "²"])
def test_what_is_no_count(text):
    assert parse_count(text) is None


def test_a_control_file_has_a_record_for_each_file_that_it_names():
    file = ControlFile(b"a.csv|1\r\naa.csv|2\r\nmy b.csv|3\r\n", r"\|(?P<record_count>\d+)$", None)
    found = [file.naming(name) for name in ("a.csv", "my b.csv", "c.csv")]
    assert found == [[{"record_count": "1"}], [{"record_count": "3"}], []]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.csv", ["a"]),
        ("a", ["a"]),
        ("a.csv.gz.pgp", ["a.csv.gz", "a.csv", "a"]),
        ("a.0102.zip", ["a.0102"]),
    ],
)
def test_stems(name, expected):
    assert stems(name) == expected
