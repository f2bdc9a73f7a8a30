"""Checksum, ready and control files, and header and trailer records."""

import gzip
import hashlib
import json

import pytest

from filedge_dagster import FiledgeError, load_project
from filedge_dagster.storage.local import LocalFolder
from tests.support.wrappings import GnuPG, zipped
from tests.support.zone import rows_csv

AMOUNTS = [{"source": "id", "type": "integer"}, {"source": "amount", "type": "decimal(12,2)"}]
PAYMENTS = "id,amount\n1,10.25\n2,7001.52\n"
CONTROL = {
    "columns": AMOUNTS,
    "control_file": "{stem}.ctl",
    "control_record": r"(?P<record_count>\w+) (?P<line_count>\d+) (?P<sum_amount>\S+)",
}
TRAILER = {"columns": AMOUNTS, "trailer_record": r"TRL,(?P<record_count>\d+),(?P<sum_amount>\S+)"}


def digest(content, algorithm="sha256"):
    return hashlib.new(algorithm, content.encode() if isinstance(content, str) else content).hexdigest()


def sums(**files):
    return "".join(f"{digest(content)}  {name}.csv\n" for name, content in files.items())


def codes(result):
    return {file.path: file.detail.split(":")[0] for file in result.failures}


def verdicts(zone, name):
    return {claim["claim"]: claim["holds"] for claim in zone.ask("lineage", name)["sightings"][-1]["claims"]}


def assert_idle(zone, monkeypatch):
    """Neither a tick nor a run finds work, or opens a file."""
    with monkeypatch.context() as patch:
        patch.delattr(LocalFolder, "_descriptor")
        assert zone.pending_work() == {}
        assert zone.run().files == []


@pytest.mark.parametrize("policy", ["optional", "disabled"])
@pytest.mark.parametrize("ending", ["sha256", "sha512", "sha1", "MD5"])
def test_a_checksum_is_checked_unasked_and_a_mended_one_lets_the_file_in(zone, monkeypatch, ending, policy):
    zone.configure(source_manifest=policy)
    zone.drop("a.csv", rows_csv(1))
    zone.drop(f"a.csv.{ending}", digest("other", ending))
    zone.drop("a.csv.done", "")
    assert (codes(zone.run()), zone.ids()) == ({"a.csv": "content_hash_mismatch"}, [])
    assert_idle(zone, monkeypatch)
    zone.drop(f"a.csv.{ending}", f"{digest(rows_csv(1), ending)}  /tmp/made-under-another-name")
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})
    assert verdicts(zone, "a.csv") == {ending.lower(): True}


@pytest.mark.parametrize("checksum", ["a.csv.gz.md5", "a.csv.md5"])
@pytest.mark.parametrize(("of", "ids"), [("landed", [1]), ("clear", [1]), ("other", [])])
def test_a_checksum_may_be_of_the_clear_content(zone, checksum, of, ids):
    clear = rows_csv(1).replace("\n", "\r\n").encode()
    zone.drop("a.csv.gz", landed := gzip.compress(clear))
    zone.drop(checksum, digest({"landed": landed, "clear": clear, "other": b""}[of], "md5"))
    zone.run()
    assert (zone.ids(), zone.findings()) == (ids, {})


def test_a_checksum_of_encrypted_content_is_compared_once_the_key_fits(zone):
    with GnuPG() as gpg:
        gpg.make("us")
        gpg.make("other")
        for name, number, claimed in [("a", 1, 1), ("b", 2, 3)]:
            zone.drop(f"{name}.csv.pgp", gpg.encrypt(rows_csv(number)))
            zone.drop(f"{name}.csv.sha256", digest(rows_csv(claimed)))
        zone.configure(pgp={"key": gpg.secret("other")})
        assert set(codes(zone.run()).values()) == {"decryption_failed"}
        zone.configure(pgp={"key": gpg.secret("us")})
        assert (codes(zone.run()), zone.ids()) == ({"b.csv.pgp": "content_hash_mismatch"}, [1])


def test_a_checksum_inside_an_archive_is_checked(zone):
    zone.drop("a.zip", zipped({"a.csv": rows_csv(1), "a.csv.md5": digest(rows_csv(1), "md5")}))
    zone.drop("b.zip", zipped({"b.csv": rows_csv(2), "SHA256SUMS": sums(b="other")}))
    assert (codes(zone.run()), zone.ids()) == ({"b.zip": "content_hash_mismatch"}, [1])


def test_a_checksum_file_may_list_an_archives_members(zone):
    zone.drop("a.zip", zipped({"a.csv": rows_csv(1), "b.csv": rows_csv(2)}))
    zone.drop("a.zip.sha256", sums(a=rows_csv(1), b="other"))
    assert "but b.csv's is" in zone.run().problems[0]
    zone.drop("a.zip.sha256", sums(a=rows_csv(1), b=rows_csv(2)))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


@pytest.mark.parametrize(("key", "ids"), [(None, [1]), ("{name}.md5", [])])
def test_a_checksum_file_without_a_digest_fails_its_file_only_if_it_is_asked_for(zone, key, ids):
    zone.configure(checksum_file=key)
    zone.drop("a.csv", rows_csv(1))
    zone.drop("a.csv.md5", "abc")
    result = zone.run()
    assert (zone.ids(), {*codes(result).values(), *zone.findings()}) == (ids, {"companion_invalid"})


def test_a_false_checksum_after_the_load_or_on_a_copy_stands(zone):
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    zone.drop("a.csv.sha256", digest("other"))
    zone.drop("b.csv", rows_csv(1))
    zone.drop("b.csv.sha256", digest("today's file"))
    raised = {(finding.path[-12:], finding.severity) for finding in zone.run().findings}
    assert (raised, zone.ids()) == ({("a.csv.sha256", "error"), ("b.csv.sha256", "warning")}, [1])


def test_a_checksum_without_its_file_is_no_data_and_names_what_never_came(zone):
    zone.drop("a.csv.sha256", digest(rows_csv(1)))
    assert (zone.run().files, list(zone.findings())) == ([], ["file_missing"])


def test_a_sensors_run_gives_the_usual_checksum_time_to_come(zone):
    zone.drop("a.csv", rows_csv(1))
    zone.drop("a.csv.sha256", digest(rows_csv(1)))
    zone.run()
    zone.configure(manifest_wait_seconds=3600)
    zone.drop("b.csv", rows_csv(2))
    assert (zone.run(wait_for_manifests=True).waiting, zone.ids()) == (1, [1])


@pytest.mark.parametrize(
    ("keys", "name", "content"),
    [
        ({"ready_file": "{stem}.done"}, "a.DONE", "at noon"),
        ({"ready_file": "_SUCCESS"}, "_SUCCESS", ""),
        ({"checksum_file": "{stem}.txt"}, "a.txt", digest(PAYMENTS)),
        (CONTROL, "a.ctl", "2 3 7011.77"),
    ],
)
def test_a_file_waits_for_a_companion_that_may_leave_afterwards(zone, monkeypatch, keys, name, content):
    zone.configure(**keys | {"columns": AMOUNTS, "manifest_wait_seconds": 300})
    zone.drop("a.csv", PAYMENTS, age=100)
    assert (zone.pending_work(), zone.run().waiting, zone.findings()) == ({}, 1, {})
    zone.drop("a.csv", PAYMENTS)
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids()) == ([], [])
    assert name.lower() in zone.findings()["file_waiting"]["message"].lower()
    assert_idle(zone, monkeypatch)
    companion = zone.drop(name, content)
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2], {})
    held = verdicts(zone, "a.csv")
    companion.unlink()
    assert (zone.run().waiting, zone.findings(), verdicts(zone, "a.csv")) == (0, {}, held)
    assert_idle(zone, monkeypatch)


def test_a_ready_file_does_not_announce_what_is_written_after_it(zone):
    zone.configure(ready_file="_SUCCESS", write_mode="truncate")
    zone.drop("_SUCCESS", "", age=9000)
    zone.drop("a.csv", rows_csv(1), age=8990)  # Copied in no order.
    zone.run()
    zone.drop("a.csv", rows_csv(2), age=8980)
    zone.drop("b.csv", rows_csv(3))
    assert (zone.run().waiting, zone.ids()) == (2, [1])
    zone.drop("_SUCCESS", "")
    assert (zone.run().waiting, zone.ids()) == (0, [3])


def test_a_shared_checksum_file_is_waited_for_line_by_line(zone, monkeypatch):
    zone.configure(checksum_file="SHA256SUMS")
    zone.drop("a.csv", rows_csv(1))
    zone.drop("b.csv", rows_csv(2))
    zone.drop("SHA256SUMS", sums(a=rows_csv(1)))
    assert (zone.run().problems, zone.ids()) == ([], [1])
    assert zone.findings()["file_waiting"]["message"] == "it waits for its line in SHA256SUMS"
    assert_idle(zone, monkeypatch)
    for listed in (sums(a=rows_csv(1), b=rows_csv(2)), sums(b=rows_csv(2))):
        zone.drop("SHA256SUMS", listed)
        assert zone.pending_work()
        assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2], {})
        assert_idle(zone, monkeypatch)
    assert len(zone.ask("lineage", "a.csv")["sightings"]) == 1


def test_a_shared_control_file_has_a_line_for_each_file(zone):
    zone.configure(control_file="counts.txt", control_record=r";(?P<record_count>\d+)")
    for name, ids in {"a": [1], "b": [2, 3], "c": [4], "d": [5]}.items():
        zone.drop(f"{name}.csv", rows_csv(*ids))
    zone.drop("counts.txt", "a.csv;1\nb.csv;2\nc.csv;2\n")
    result = zone.run()
    assert (zone.ids(), codes(result), result.waiting) == ([1, 2, 3], {"c.csv": "record_count_mismatch"}, 1)


@pytest.mark.parametrize("table", ["items", None])
@pytest.mark.parametrize(
    ("record", "code"),
    [
        ("0002 3 7,011.770", None),
        ("3 3 7011.77", "record_count_mismatch"),
        ("2 2 7011.77", "record_count_mismatch"),
        ("2 3 7011.78", "control_total_mismatch"),
        ("two 3 7011.77", "companion_invalid"),
        ("nothing", "companion_invalid"),
        ("2 3 7011.77\n4 5 1", "companion_invalid"),
    ],
)
def test_a_control_file_is_a_claim_in_a_run_and_in_verify(zone, record, code, table):
    zone.configure(**CONTROL, dest_table=table)
    zone.drop("a.csv", PAYMENTS)
    zone.drop("a.ctl", record)
    assert codes(zone.run()).get("a.csv") == code
    for path in (zone.landing, zone.landing / "a.ctl"):
        assert [finding["code"] for finding in zone.ask("verify", path)["findings"]] == [code] * bool(code)


def test_a_control_total_follows_the_files_decimal_comma(zone):
    zone.configure(**CONTROL)
    zone.drop("a.csv", "id;amount\n1;1000,5\n2;233,5\n")
    zone.drop("a.ctl", "2 3 1.234")
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


def test_the_control_file_of_loaded_content_is_still_compared(zone):
    zone.configure(**CONTROL)
    for name, total in {"a": "7011.77", "b": "7011.77", "c": "5"}.items():
        zone.drop(f"{name}.csv", PAYMENTS)
        zone.drop(f"{name}.ctl", f"2 3 {total}")
    raised = [(finding.code, finding.path[-5:]) for finding in zone.run().findings]
    assert raised == [("control_total_mismatch", "c.ctl")]
    zone.drop("a.ctl", "9 3 7011.77")
    assert [(f.code, f.severity) for f in zone.run().findings] == [("record_count_mismatch", "error")]


def test_a_control_file_speaks_of_a_whole_archive_and_a_trailer_of_its_member(zone):
    zone.configure(**CONTROL | TRAILER)
    one, two = PAYMENTS + "TRL,2,7011.77\n", "id,amount\n3,1.00\nTRL,1,1.00\n"
    zone.drop("a.csv", one)
    zone.drop("a.ctl", "2 4 7011.77")
    zone.run()
    zone.drop("b.zip", zipped({"one.csv": one, "two.csv": two.replace("TRL,1", "TRL,2")}))
    zone.drop("b.ctl", "3 7 7012.77")
    assert "but two.csv has 1 records" in zone.run().problems[0]
    zone.drop("b.zip", zipped({"one.csv": one, "two.csv": two}))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2, 3])


@pytest.mark.parametrize("show_values", [False, True])
def test_a_total_is_shown_only_as_a_cell_would_be_and_a_false_one_can_be_accepted(zone, show_values):
    zone.configure(**CONTROL | TRAILER, show_values=show_values)
    zone.drop("a.csv", PAYMENTS + "TRL,2,7011.78\n")
    zone.drop("a.ctl", "2 4 7011.77")
    result = zone.run()
    assert codes(result) == {"a.csv": "control_total_mismatch"}
    stored = b"".join(path.read_bytes() for path in zone.root.glob("audit.db*"))
    assert (b"7011.7" in stored, "7011.7" in result.problems[0]) == (show_values, show_values)
    assert zone.call("requeue", "a.csv", "--accept", "--reason", "rounded by the bank").exit_code == 0
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])
    claims = zone.ask("lineage", "a.csv")["sightings"][-1]["claims"]
    assert [(c["source"], c["claim"]) for c in claims if not c["holds"]] == [
        ("the trailer on line 4", "sum_amount")
    ]
    assert ("7011.7" in json.dumps(claims)) == show_values


def test_a_snapshot_may_be_empty_if_its_trailer_says_so(zone):
    zone.configure(**TRAILER, write_mode="truncate")
    zone.drop("a.csv", PAYMENTS + "TRL,2,7011.77\n")
    zone.run()
    zone.drop("b.csv", "id,amount\nTRL,0,0.00\n")
    assert (zone.run().problems, zone.ids()) == ([], [])


def test_companions_are_not_unclaimed_whichever_pipeline_names_them(zone):
    common = {"dir": "landing", "format": "csv"}
    second = common | {"file_pattern": "b*.csv", "ready_file": "{stem}.txt"}
    zone.set(pipelines={"orders": common | {"file_pattern": "a*.csv"}, "second": second})
    zone.drop("b.txt", "ready")
    assert zone.run().findings == []


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"ready_file": "{file}.done"}, "may hold {name} or {stem}"),
        ({"ready_file": "flags/{name}"}, "own folder"),
        ({"ready_file": "{stem}"}, "needs text of its own"),
        ({"control_file": "{stem}.ctl"}, "need each other"),
        (CONTROL | {"control_record": r"(?P<rows>\d+)"}, "needs a group named"),
        (CONTROL | {"control_record": r"(?P<sum_amout>\d+)"}, "Did you mean 'amount'"),
        ({"delivery": "folder"}, "needs a ready_file"),
    ],
)
def test_a_faulty_key_is_refused(zone, keys, cause):
    zone.configure(**keys)
    with pytest.raises(FiledgeError) as raised:
        load_project(zone.file)
    assert cause in str(raised.value)


def test_verify_uses_the_pipeline_that_reads_the_file(zone):
    strict = {"dir": "landing", "file_pattern": "a*", "source_manifest": "required"}
    zone.set(pipelines={"strict": strict, "lenient": {"dir": "landing", "file_pattern": "b*"}})
    oks = [zone.ask("verify", zone.drop(name, rows_csv(1)))["ok"] for name in ("a.csv", "b.csv")]
    assert oks == [False, True]
