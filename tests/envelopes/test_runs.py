import bz2
import gzip
import io
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.releases import FORMAT_2, Release
from tests.support.wrappings import tarred, zipped
from tests.support.zone import rows_csv


def failures(zone):
    standing = [failure for failure in zone.ask("status")["recent_failures"] if failure["standing"]]
    return {failure["filename"]: failure["error_message"].split(":")[0] for failure in standing}


def test_a_file_loads_once_after_its_key_is_mended(zone, gpg):
    key = Path(shutil.copy(gpg.secret("other").removeprefix("secrets:"), zone.root / "key.asc"))
    zone.configure(pgp={"key": f"secrets:{key}"})
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.zip.pgp", gpg.encrypt(zipped({"a.csv": rows_csv(1), "b.csv": rows_csv(2)})))
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1], {"b.zip.pgp": "decryption_failed"})
    shutil.copy(gpg.secret("us").removeprefix("secrets:"), key)
    assert zone.call("requeue", "b.zip.pgp").exit_code == 0
    zone.run()
    assert (zone.ids(), failures(zone), zone.ask("status")["PENDING"]) == ([1, 2], {}, 0)


def test_changed_settings_give_a_failed_archive_a_fresh_look(zone, gpg):
    zone.drop("a.pgp", gpg.encrypt(tarred({"a.csv": rows_csv(1), "README": "Dear customer"})))
    zone.run()
    assert failures(zone) == {"a.pgp": "decryption_failed"}
    zone.configure(pgp={"key": gpg.secret("us")})
    zone.run()
    assert (zone.ids(), list(failures(zone))) == ([], ["a.pgp"])
    zone.configure(pgp={"key": gpg.secret("us")}, members="*.csv")
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1], {})


def test_a_missing_key_blames_no_file(zone, gpg, monkeypatch):
    zone.configure(pgp={"key": "env:OUR_KEY"})
    zone.drop("a.pgp", gpg.encrypt(rows_csv(1)))
    done = zone.call("run")
    assert (done.exit_code, "OUR_KEY is not set" in done.output, failures(zone)) == (2, True, {})
    monkeypatch.setenv("OUR_KEY", Path(gpg.secret("us").removeprefix("secrets:")).read_text())
    assert (zone.call("run").exit_code, zone.ids()) == (0, [1])


def test_no_accept_lets_in_a_file_that_the_signer_did_not_sign(zone, gpg):
    zone.configure(pgp={"key": gpg.secret("us"), "signer": gpg.public("bank")})
    zone.drop("a.pgp", gpg.encrypt(rows_csv(1), "us", "--sign", "--local-user", "bank@"))
    zone.drop("b.pgp", gpg.encrypt(rows_csv(2)))
    zone.drop("c.csv", rows_csv(3))
    zone.run()
    zone.call("requeue", "b.pgp", "--accept", "--reason", "trust me")
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1], {"b.pgp": "bad_signature", "c.csv": "bad_signature"})


def test_only_the_destination_holds_the_values_of_an_encrypted_file(zone, gpg):
    quarantine = {"enabled": True, "dir": "bad", "max_invalid_rows": 1}
    zone.configure(pgp={"key": gpg.secret("us")}, quarantine=quarantine)
    zone.drop("a.pgp", gpg.encrypt("id,name\n1,Ann\nSECRET,SECRET\n"))
    assert "SECRET" not in zone.call("run").output
    assert (zone.ids(), len(list((zone.root / "bad").iterdir()))) == ([1], 1)
    assert [path for path in zone.root.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()] == []


@pytest.mark.parametrize("wrap", [bytes, bz2.compress, lambda content: zipped({"a.parquet": content})])
def test_a_format_with_its_index_at_the_end_is_read_inside_pgp(zone, gpg, wrap):
    zone.configure(format="parquet", pgp={"key": gpg.secret("us")})
    pq.write_table(pa.table({"id": [1, 2], "name": ["a", "b"]}), buffer := io.BytesIO())
    zone.drop("a.pgp", gpg.encrypt(wrap(buffer.getvalue())))
    zone.run()
    assert zone.ids() == [1, 2]


def test_after_an_upgrade_what_failed_loads_and_what_loaded_stays(zone, tmp_path):
    zone.drop("a.csv.gz", gzip.compress(rows_csv(1).replace("\n", "\r\n").encode()))
    zone.drop("b.csv.zst", pa.compress(rows_csv(2).encode(), "zstd", asbytes=True))
    zone.drop("c.tar.gz", gzip.compress(tarred({"a.csv": rows_csv(1), "c.csv": rows_csv(3)})))
    zone.drop("d.csv.bz2", bz2.compress(rows_csv(4).encode()))
    Release(FORMAT_2, tmp_path / "release").call(zone, "run")
    assert zone.ids() == [1, 2]
    zone.drop("e.zip", zipped({"b.csv": rows_csv(2)}))
    zone.run()
    assert (zone.ids(), failures(zone)) == ([1, 2, 3, 4], {})


def test_a_file_that_was_only_verified_is_unwrapped_under_the_settings_that_load_it(zone, gpg):
    zone.configure(dest_table=None, format=None, columns=None)
    zone.drop("a.pgp", gpg.encrypt(zipped({"a.csv": rows_csv(1)})))
    zone.drop("b.zip", zipped({"b.csv": rows_csv(2), "README": "Dear customer"}))
    zone.run()
    zone.configure(pgp={"key": gpg.secret("us")}, members="*.csv")
    zone.run()
    assert (zone.ids(), failures(zone), zone.ask("status")["PENDING"]) == ([1, 2], {}, 0)
