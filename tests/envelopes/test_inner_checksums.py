import gzip
import hashlib

import pytest

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.pipeline.discover.inner_checksums import check_inner_checksums
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents
from tests.support.wrappings import tarred, zipped
from tests.support.zone import put

TEXT = b"id\r\n1\r\n"
PACKED, INNER = gzip.compress(TEXT, mtime=0), zipped({"a.csv": TEXT})
CASES = {
    "bare": ({"a.csv": TEXT}, "a.csv.sha256", "sha256", TEXT, "{}"),
    "made under another name": ({"in/a.csv": TEXT}, "in/a.csv.md5", "md5", TEXT, "MD5 (/out/tmp1) = {}"),
    "by stem": ({"a.csv": TEXT}, "a.md5", "md5", TEXT, "{} *a.csv"),
    "list": (
        {"in/a.csv": TEXT, "b.csv": "2"},
        "SHA1SUMS",
        "sha1",
        TEXT,
        "{}  ./in/a.csv\n" + "0" * 40 + "  x.txt",
    ),
    "as stored": ({"a.csv.gz": PACKED}, "a.csv.gz.sha256", "sha256", PACKED, "{}"),
    "as unwrapped": ({"a.csv.gz": PACKED}, "a.csv.gz.md5", "md5", TEXT, "{}"),
    "of an archive": ({"in.zip": INNER}, "in.zip.sha512", "sha512", INNER, "{}  in.zip"),
}


@pytest.mark.parametrize("holds", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_checksum_inside_an_archive_is_compared(tmp_path, case, holds):
    members, name, algorithm, subject, form = CASES[case]
    digest = hashlib.new(algorithm, subject if holds else subject + b"2\r\n").hexdigest()
    put(tmp_path / "f", content := gzip.compress(tarred({name: form.format(digest), **members})))
    contents = Contents(open_folder(tmp_path), settings := ReadSettings())
    check = check_inner_checksums(contents, "f", contents.hash("f", len(content)), settings.limits)
    assert [(claim.member, claim.holds) for claim in check.claims] == [(next(iter(members)), holds)]
    assert [finding.code for finding in check.findings] == ([] if holds else ["content_hash_mismatch"])
