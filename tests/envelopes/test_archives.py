import bz2
import gzip
import hashlib
import io
import lzma
import re
import struct
import tarfile
import zipfile

import pyarrow as pa
import pytest

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.fingerprint import Fingerprint
from filedge_dagster.envelopes import Unwrapper
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents, FileChanged
from tests.support.wrappings import tarred, unwrap, zipped
from tests.support.zone import put

TEXT = b"id,name\n1,Ann\n2,Bo\n"
WRAPS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "tar": lambda data: tarred({"a": data}),
    "zip": lambda data: zipped({"a": data}),
    "stored zip": lambda data: zipped({"a": data}, zipfile.ZIP_STORED),
    "bzip2 zip": lambda data: zipped({"a": data}, zipfile.ZIP_BZIP2),
    "lzma zip": lambda data: zipped({"a": data}, zipfile.ZIP_LZMA),
}


class Landed:
    """A file that has been hashed, with the fields of a sighting that `Contents` needs."""

    def __init__(self, folder, content, **keys):
        self.file = put(folder / "f", content)
        hashed = Contents(open_folder(folder), ReadSettings(**keys)).hash("f", len(content))
        self.path, (self.content_hash, self.fingerprint, self.members, self.problem) = "f", hashed[:4]
        self.contents = Contents(open_folder(folder), ReadSettings(**keys))


@pytest.mark.parametrize("outer", WRAPS)
def test_content_has_one_fingerprint_in_any_two_wrappings(tmp_path, outer):
    for inner in WRAPS.values():
        content = WRAPS[outer](inner(TEXT.replace(b"\n", b"\r\n")))
        landed = Landed(tmp_path, content)
        assert (landed.content_hash, landed.fingerprint) == (
            hashlib.sha256(content).hexdigest(),
            Fingerprint.of(TEXT),
        )


def test_several_members_have_one_fingerprint_in_any_order(tmp_path):
    one = Landed(tmp_path, zipped({"a": "1", "b": "2"}))
    assert one.fingerprint == Landed(tmp_path, tarred({"x": "2", "y": "1", "z": "2"})).fingerprint
    assert one.fingerprint != Landed(tmp_path, zipped({"a": "1", "b": "3"})).fingerprint


@pytest.mark.parametrize(
    "content",
    [
        b"PK,name\n1,a\n",
        b"BZh,name\n1,a\n",
        b"BZh9\n",
        b"Rar!,7z\n",
        b"x" * 257 + b"ustar  \n",
        "É,£\n".encode(),
        "£,…\n".encode("cp1252"),
        b"note\n-----BEGIN PGP MESSAGE-----\n",
        b"",
        zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}),
        zipped({"xl/workbook.bin": ""}),
        zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": ""}),
    ],
    ids=lambda content: repr(content[:12]),
)
def test_what_only_looks_wrapped_is_left_alone(content):
    assert unwrap(content) == {None: content}
    assert unwrap(zipped({"a": content})) == {"a": content}


TREE = {
    "a.csv": "1",
    "B.CSV": "2",
    "in/c.csv.gz": gzip.compress(b"3"),
    "in/deep/d.csv": "4",
    "old.zip": zipped({"e.csv": "5", "notes.txt": "6"}),
    "README.txt": "7",
}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("members", "chosen"),
    [
        ("*", "1234567"),
        ("*.csv", "12345"),
        ("[ab].csv", "12"),
        ("./*.csv", "12"),
        ("in/*.csv", "3"),
        ("in/**", "34"),
        ("*.csv.gz", "3"),
        ("*.zip", "56"),
        ("old.zip/*.csv", "5"),
    ],
)
def test_members_chooses_by_name(pack, members, chosen):
    assert b"".join(unwrap(pack(TREE), members=members).values()).decode() == chosen


def test_what_is_no_data_is_passed_over():
    names = [
        "dir/",
        ".hidden",
        ".git/a.csv",
        "__MACOSX/a.csv",
        "a.csv.SHA256",
        "MD5SUMS",
        "a.csv.manifest.json",
    ]
    litter = dict.fromkeys(names, "x") | {"dir/": "", "a.done": "", "_SUCCESS": ""}
    assert unwrap(zipped(litter | {"./a.csv": "1", "jobs.done": "2"})) == {"a.csv": b"1", "jobs.done": b"2"}
    kinds = [tarfile.SYMTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.DIRTYPE]
    special = {f"{number}.csv": {"type": kind, "to": "a.csv"} for number, kind in enumerate(kinds)}
    assert unwrap(tarred({"a.csv": "1"} | special)) == {"a.csv": b"1"}


def test_a_hard_link_is_a_file():
    content = tarred({"a.txt": "1", "b.csv": "2", "c.csv": {"type": tarfile.LNKTYPE, "to": "a.txt"}})
    assert unwrap(gzip.compress(content), members="*.csv") == {"b.csv": b"2", "c.csv": b"1"}


def test_names_are_only_text():
    assert list(unwrap(zipped({"../../a": "1", "/b": "2", "c\\d": "3"}))) == ["../../a", "b", "c/d"]
    latin = tarred({"é.csv": "1"}, format=tarfile.GNU_FORMAT, encoding="latin-1")
    assert list(unwrap(latin)) == ["\\xe9.csv"]
    for written, read in ((b"\x82\x82", "éé"), ("é".encode(), "é")):
        assert list(unwrap(zipped({"@@.csv": "1"}).replace(b"@@", written))) == [f"{read}.csv"]


def with_field(offset, value):
    """A zip whose directory has another value in a field of its one entry."""
    content = bytearray(zipped({"a.csv": TEXT}))
    struct.pack_into("<H", content, content.rindex(b"PK\1\2") + offset, value)
    return bytes(content)


REFUSED = {
    "empty": (zipped({}), "no_members: f: it holds no data file"),
    "no match": (zipped({"a.txt": "1"}), "no_members: f: no member matches '*.csv'. It holds a.txt"),
    "password": (
        with_field(8, 1),
        "unsupported_wrapping: f: member 'a.csv': it is protected by a zip password",
    ),
    "deflate64": (
        with_field(10, 9),
        "unsupported_wrapping: f: member 'a.csv': it is compressed with Deflate64",
    ),
    "checksum": (with_field(16, 0), "corrupt_file: f: member 'a.csv': "),
    "7z": (b"7z\xbc\xaf\x27\x1c\0\4", "unsupported_wrapping: f: it is packed with 7z. Unpack it"),
    "rar": (
        zipped({"a.rar": b"Rar!\x1a\7\0"}),
        "unsupported_wrapping: f: member 'a.rar': it is packed with rar",
    ),
    "cut member": (
        tarred({"x/a.csv.gz": gzip.compress(TEXT)[:-3]}),
        "corrupt_file: f: member 'x/a.csv.gz': ",
    ),
    "one name twice": (tarred([("a.csv", "1"), ("a.csv", "2")]), "repeated_member: f: "),
    "two zips": (zipped({"a.csv": "1"}) + zipped({"b.csv": "2"}), "corrupt_file: f: "),
    "two tars": (tarred({"a.csv": "1"}) + tarred({"b.csv": "2"}), "corrupt_file: f: "),
    "tar cut between members": (tarred({"a.csv": "1", "b.csv": "2"})[:1024], "corrupt_file: f: "),
    "pgp": (
        b"-----BEGIN PGP MESSAGE-----\n",
        "decryption_failed: f: it is a PGP message, and pgp is not set",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_unwrapped_says_why_however_it_is_opened(tmp_path, case):
    content, message = REFUSED[case]
    landed = Landed(tmp_path, content, members="*.csv")
    assert (landed.fingerprint, landed.members) == (None, None)
    assert str(landed.problem).startswith(message)
    whole = landed.contents.read("f", landed.content_hash, len(content))
    with landed.contents.stream("f", landed.content_hash) as large:
        for stream in (whole, large.file):
            with pytest.raises(BadInput, match=re.escape(message)):
                stream.read()


@pytest.mark.parametrize("kind", ["bzip2", "xz"])
def test_a_damaged_later_stream_is_not_taken_for_the_end(kind):
    first, second = WRAPS[kind](b"1\n"), WRAPS[kind](b"2\n")
    assert unwrap(first + bytes(8) + second + bytes(512)) == {None: b"1\n2\n"}
    with pytest.raises(BadInput, match="corrupt_file"):
        unwrap(first + b"?" + second[1:])


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_the_error_of_the_storage_is_not_blamed_on_the_file(kind):
    class Failing(io.BytesIO):
        reads = 0

        def read(self, size=-1):
            self.reads += 1
            if self.reads == failing:
                raise OSError(5, "the disk is gone")
            return super().read(size)

    settings = ReadSettings()
    for failing in range(1, 5):  # noqa: B007
        with pytest.raises(OSError, match="the disk is gone"):
            for payload in Unwrapper(settings, settings.limits).payloads(Failing(WRAPS[kind](TEXT)), "f"):
                payload.stream.read()


@pytest.mark.parametrize("pack", [zipped, lambda members: gzip.compress(tarred(members))])
def test_wanted_members_can_be_read_again_and_from_the_end(tmp_path, pack):
    large = b"".join(b"%07d\n" % number for number in range(700_000))
    landed = Landed(tmp_path, pack({"a": "1", "in.zip": zipped({"b": large}), "c": large[8:]}))
    with landed.contents.open_members(landed, ["c", "in.zip/b"]) as members:
        seen = []
        for member, stream in members:
            whole = stream.read()
            stream.seek(0)
            assert stream.read(8) == whole[:8]
            stream.seek(-8, io.SEEK_END)
            seen.append((member.name, whole, stream.read()))
    assert seen == [("in.zip/b", large, b"0699999\n"), ("c", large[8:], b"0699999\n")]


@pytest.mark.parametrize("later", [zipped({"a": "2"}), zipped({"b": "1"}), zipped({"a": "1"})[:-9], b"1"])
def test_members_of_a_changed_archive_are_not_confirmed(tmp_path, later):
    landed = Landed(tmp_path, zipped({"a": "1"}))
    landed.file.write_bytes(later)
    with pytest.raises(FileChanged), landed.contents.open_members(landed, ["a"]) as members:
        next(members)[1].read()


def test_a_folder_is_identified_and_read_as_an_archive_is(tmp_path):
    files = {"part-10.csv.gz": gzip.compress(b"3"), "part-9.zip": zipped({"a": "2"}), "k=1/part.csv": b"1"}
    landed = Landed(tmp_path, zipped(files))
    for name, content in files.items():
        put(tmp_path / "day" / name, content)
    listed = {path: info for path, info in open_folder(tmp_path).list().files.items() if path != "f"}
    hashed = landed.contents.hash_folder("day/", listed)
    assert hashed.fingerprint == landed.fingerprint
    landed.path, landed.members = "day/", hashed.members
    with landed.contents.open_members(landed, [member.name for member in hashed.members]) as members:
        found = [(member.name, stream.read()) for member, stream in members]
    assert found == [("k=1/part.csv", b"1"), ("part-9.zip/a", b"2"), ("part-10.csv.gz", b"3")]
