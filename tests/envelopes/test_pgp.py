import gzip
import io
import os
import sys
import tempfile
from pathlib import Path

import pytest
from pydantic import ValidationError

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.envelopes import Unwrapper
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents
from tests.support.wrappings import tarred, unwrap, zipped
from tests.support.zone import put

TEXT = b"id,name\n1,Ann\n2,Bo\n"
BY_BANK = ("--sign", "--local-user", "bank@")


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--armor",),
        ("-z", "0"),
        ("--compress-algo", "zip"),
        ("--throw-keyids",),
        ("--recipient", "other@"),
        ("--cipher-algo", "CAST5"),
        BY_BANK,
    ],
    ids=" ".join,
)
def test_what_gnupg_encrypts_is_decrypted(gpg, options):
    assert unwrap(gpg.encrypt(TEXT, "us", *options), pgp={"key": gpg.secret("us")}) == {None: TEXT}


def test_pgp_lies_inside_and_around_other_wrappings(gpg):
    inner = gpg.encrypt(gzip.compress(TEXT), "us", "--armor").replace(b"\n", b"\r\n")
    content = gpg.encrypt(zipped({"a.csv.gz.asc": inner, "b.txt": "no"}))
    assert unwrap(content, members="*.csv", pgp={"key": gpg.secret("us")}) == {"a.csv.gz.asc": TEXT}


def test_every_key_and_subkey_is_tried(gpg):
    gpg.make("rotated")
    earlier = gpg.encrypt(TEXT, "rotated")
    listing = gpg.run("--with-colons", "--list-keys", "rotated@").decode()
    gpg.run("--quick-add-key", listing.split("fpr")[1].split(":")[9], "rsa2048", "encr")
    subkey = gpg.run("--with-colons", "--list-keys", "rotated@").decode().split("fpr")[-1].split(":")[9]
    later = gpg.run("--encrypt", "--recipient", f"{subkey}!", content=TEXT)
    content = tarred({"a": earlier, "b": later, "c": gpg.encrypt(TEXT)})
    assert unwrap(content, pgp={"key": gpg.secret("us", "rotated")}) == dict.fromkeys("abc", TEXT)


def test_an_expired_key_is_the_fault_of_the_config(gpg):
    then = ("--faked-system-time", "20200101T000000!")
    gpg.run(*then, "--quick-generate-key", "old@example.org", "future-default", "default", "1y")
    with pytest.raises(ConfigError, match=r"invalid_key: .*expired"):
        unwrap(gpg.encrypt(TEXT, "old", *then), pgp={"key": gpg.secret("old")})


def test_a_passphrase_unlocks_a_key_or_a_file(gpg, monkeypatch, tmp_path):
    gpg.make("locked", passphrase="ópen sesame")
    monkeypatch.setenv("KEY", Path(gpg.secret("locked", passphrase="ópen sesame")[8:]).read_text())
    passphrase = "secrets:" + str(put(tmp_path / "passphrase", "ópen sesame\n"))
    message, symmetric = gpg.encrypt(TEXT, "locked"), gpg.run("-c", content=TEXT, passphrase="ópen sesame")
    assert unwrap(message, pgp={"key": "env:KEY", "passphrase": passphrase}) == {None: TEXT}
    assert unwrap(symmetric, pgp={"passphrase": passphrase}) == {None: TEXT}
    monkeypatch.setenv("WRONG", "shut sesame")
    with pytest.raises(ConfigError, match=r"invalid_key: .*pgp\.passphrase") as caught:
        unwrap(message, pgp={"key": "env:KEY", "passphrase": "env:WRONG"})
    assert "sesame" not in str(caught.value)
    with pytest.raises(BadInput, match="decryption_failed"):
        unwrap(symmetric, pgp={"passphrase": "env:WRONG"})


def test_a_key_that_cannot_be_used_is_the_fault_of_the_config(gpg, tmp_path, monkeypatch):
    message, junk = gpg.encrypt(TEXT), "secrets:" + str(put(tmp_path / "junk", "not a key"))
    keys = ["env:NOT_SET", f"secrets:{tmp_path}/none", junk, gpg.public("us")]
    for pgp in [*({"key": key} for key in keys), {"key": gpg.secret("us"), "signer": junk}]:
        with pytest.raises(ConfigError, match="invalid_key"):
            unwrap(message, pgp=pgp)
    with pytest.raises(ValidationError, match="never the secret itself") as caught:
        ReadSettings(pgp={"passphrase": "sesame"})
    assert "sesame" not in str(caught.value)
    monkeypatch.setitem(sys.modules, "pysequoia", None)
    with pytest.raises(ConfigError, match=r"missing_extra: .*pip install .*\[pgp\]"):
        unwrap(message, pgp={"key": gpg.secret("us")})


def test_a_wrong_key_is_told_from_damage(gpg):
    with pytest.raises(BadInput, match="decryption_failed: f: it is not encrypted for the key"):
        unwrap(gpg.encrypt(TEXT, "other"), pgp={"key": gpg.secret("us")})
    with pytest.raises(BadInput, match=r"decryption_failed: f: .*no integrity check"):
        unwrap(gpg.encrypt(TEXT, "us", "--rfc2440", "--cipher-algo", "CAST5"), pgp={"key": gpg.secret("us")})


@pytest.mark.parametrize("options", [(), ("-z", "0")])
def test_a_cut_or_altered_message_yields_nothing(gpg, options):
    settings = ReadSettings(pgp={"key": gpg.secret("us")})
    unwrapper, message = Unwrapper(settings, settings.limits), gpg.encrypt(TEXT, "us", *options)
    for at in range(14, len(message)):
        altered = [message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :]] * (at > 100)
        for damaged in (message[:at], *altered):
            with pytest.raises(BadInput, match="decryption_failed"):
                next(unwrapper.payloads(io.BytesIO(damaged), "f"))


def test_damage_past_what_the_library_holds_back_yields_nothing(gpg):
    message = gpg.encrypt(bytes(30 << 20), "us", "-z", "0")
    settings = ReadSettings(pgp={"key": gpg.secret("us")})
    for damaged in (message[:-100], message[:-100] + bytes([message[-100] ^ 1]) + message[-99:]):
        with pytest.raises(BadInput, match="decryption_failed"):
            next(Unwrapper(settings, settings.limits).payloads(io.BytesIO(damaged), "f"))


def test_a_signer_must_have_signed_every_payload(gpg):
    pgp = {"key": gpg.secret("us"), "signer": gpg.public("bank")}
    signed, only_signed = gpg.encrypt(TEXT, "us", *BY_BANK), gpg.run(*BY_BANK, content=TEXT)
    for content in (signed, only_signed, gpg.encrypt(only_signed), zipped({"a": signed})):
        assert list(unwrap(content, pgp=pgp).values()) == [TEXT]
    assert unwrap(only_signed, pgp={"signer": pgp["signer"]}) == {None: TEXT}
    by_other = gpg.encrypt(TEXT, "us", "--sign", "--local-user", "other@")
    altered = gpg.run(*BY_BANK, "-z", "0", content=TEXT).replace(b"Ann", b"Eve")
    for content in (by_other, gpg.encrypt(TEXT), TEXT, altered, zipped({"a": signed, "b": TEXT})):
        with pytest.raises(BadInput, match="bad_signature"):
            unwrap(content, pgp=pgp)


def test_what_the_library_cannot_read_is_refused_by_name(gpg):
    pgp = {"key": gpg.secret("us")}
    with pytest.raises(BadInput, match=r"unsupported_wrapping: .*cleartext signature"):
        unwrap(gpg.run("--clearsign", content=TEXT), pgp=pgp)
    with pytest.raises(BadInput, match=r"decryption_failed: .*bzip2"):
        unwrap(gpg.encrypt(TEXT, "us", "--compress-algo", "bzip2"), pgp=pgp)


def test_a_message_that_expands_too_far_is_refused(gpg):
    message = gpg.encrypt(bytes(40 << 20), "us", "--compress-algo", "zlib")
    with pytest.raises(BadInput, match="limit_exceeded"):
        unwrap(message, pgp={"key": gpg.secret("us")}, limits={"decompression_free_bytes": 1 << 20})


def test_temporary_files_have_no_name_and_no_clear_text(gpg, tmp_path, monkeypatch):
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: made.append(make()) or made[-1])
    text = b"".join(b"%d,secret\n" % number for number in range(500_000))
    message = gpg.encrypt(tarred({"a.zip": zipped({"a": text}, 0)}), "us", "-z", "1")
    put(tmp_path / "f", message)
    contents = Contents(open_folder(tmp_path), ReadSettings(pgp={"key": gpg.secret("us")}))
    copy = contents.copy("f", contents.hash("f", len(message)).content_hash)
    (payload,) = contents.unwrapper.payloads(io.BytesIO(message), "f")
    payload.stream.seek(-7, io.SEEK_END)
    assert (payload.stream.read(), text in copy.read()) == (b"secret\n", True)
    still_open = [file for file in made if not file.closed]
    assert len(still_open) >= 4
    for file in still_open:
        status = os.fstat(file.fileno())
        assert (status.st_nlink, status.st_size >= len(text)) == (0, True)
        assert b"secret" not in os.pread(file.fileno(), status.st_size, 0)
