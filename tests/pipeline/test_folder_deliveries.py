"""`delivery: folder`."""

import hashlib

import pytest

from tests.support.zone import COLUMNS, event, rows_csv

FOLDERS = {"delivery": "folder", "ready_file": "_SUCCESS"}


def write_job(zone, folder, parts, age=600, ready=True):
    """Writes parts as Spark does."""
    for name, ids in parts.items():
        above, _, filename = f"{folder}{name}".rpartition("/")
        zone.drop(f"{folder}{name}", rows_csv(*ids), age=age)
        zone.drop(f"{above or '.'}/.{filename}.crc", "crc\0", age=age)
    if ready:
        zone.drop(f"{folder}_SUCCESS", "", age=age)


@pytest.mark.parametrize("folder", ["out/", "deep/er/", ""])
def test_a_folder_loads_whole_once_it_is_ready(zone, folder):
    zone.configure(**FOLDERS, write_mode="truncate")
    write_job(zone, folder, {"part-0.csv": [1], "part-1.csv": [2]}, ready=False)
    assert (zone.run().waiting, zone.ids(), list(zone.findings())) == (1, [], ["file_waiting"])
    zone.drop(f"{folder}_SUCCESS", "")
    assert zone.pending_work()
    assert [(file.path, file.rows) for file in zone.run().files] == [(folder or "./", 2)]
    assert (zone.ids(), zone.findings(), zone.pending_work()) == ([1, 2], {}, {})


def test_a_folder_that_is_written_again_waits_for_a_new_ready_file(zone):
    zone.configure(**FOLDERS, write_mode="truncate")
    write_job(zone, "out/", {"part-0.csv": [1], "part-1.csv": [2]})
    zone.run()
    (zone.landing / "out/part-1.csv").unlink()
    assert (zone.run().waiting, zone.ids()) == (1, [1, 2])
    write_job(zone, "out/", {"part-0.csv": [3]}, age=500, ready=False)
    assert (zone.run().waiting, zone.ids()) == (1, [1, 2])
    write_job(zone, "out/", {"part-1.csv": [4]}, age=500)
    assert (zone.run().problems, zone.ids()) == ([], [3, 4])


def test_the_partitions_of_one_job_are_one_delivery(zone):
    zone.configure(**FOLDERS, write_mode="truncate")
    write_job(zone, "out/", {"land=DE/part-0.csv": [1], "land=FR/part-0.csv": [2]})
    write_job(zone, "out/next/", {"part-0.csv": [3]}, ready=False)
    assert (zone.run().waiting, zone.ids()) == (1, [1, 2])


def test_a_partition_whose_value_fills_a_column_is_a_delivery_of_its_own(zone):
    day = {"source": "day", "type": "integer", "from": "path"}
    zone.configure(**FOLDERS, columns=[*COLUMNS, day], replace_by=["day"])
    write_job(zone, "out/", {"day=1/h=1/a.csv": [1], "day=1/h=2/a.csv": [2], "day=2/h=1/a.csv": [3]})
    assert [file.path for file in zone.run().files] == ["out/day=1/", "out/day=2/"]
    write_job(zone, "out/", {"day=2/h=1/a.csv": [4]}, age=500, ready=False)
    assert zone.run().waiting == 1
    zone.drop("out/_SUCCESS", "", age=500)
    assert (zone.run().problems, zone.rows("id, day")) == ([], [(1, 1), (2, 1), (4, 2)])


def test_a_bad_part_fails_the_folder_until_it_is_mended(zone):
    zone.configure(**FOLDERS)
    write_job(zone, "out/", {"part-0.csv": [1], "part-1.csv": ["x"]})
    assert ("part-1.csv" in zone.run().problems[0], zone.ids()) == (True, [])
    zone.drop("out/part-1.csv", b"\x1f\x8b\x08 cut")
    assert ("part-1.csv" in zone.run().problems[0], zone.ids()) == (True, [])
    zone.drop("out/part-1.csv", rows_csv(2))
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])


def listing(**parts):
    return "".join(
        f"{hashlib.sha256(rows_csv(n).encode()).hexdigest()}  {name}.csv\n" for name, n in parts.items()
    )


@pytest.mark.parametrize(
    ("keys", "name", "true", "false", "cause"),
    [
        ({"checksum_file": "SUMS"}, "out/SUMS", listing(a=1, b=2), listing(a=1, b=3), "but b.csv's is"),
        ({"checksum_file": "SUMS"}, "out/SUMS", listing(a=1, b=2), listing(a=1, b=2, c=3), "lists c.csv"),
        ({"checksum_file": "SUMS"}, "out/SUMS", listing(a=1, b=2), listing(a=1), "no line for b.csv"),
        ({}, "out/b.csv.sha256", listing(b=2), listing(b=3), "but b.csv's is"),
        ({}, "out/b.csv.manifest.json", event(record_count=1), event(record_count=2), "but b.csv has 1"),
        ({}, "out.manifest.json", event(record_count=2), event(record_count=1), "has 2 records"),
        (
            {"control_file": "{name}.ctl", "control_record": r"(?P<record_count>\d+)"},
            "out.ctl",
            "2",
            "1",
            "has 2",
        ),
    ],
)
def test_claims_about_a_folder_and_its_parts(zone, keys, name, true, false, cause):
    zone.configure(**FOLDERS, **keys)
    write_job(zone, "out/", {"a.csv": [1], "b.csv": [2]})
    zone.drop(name, false)
    assert cause in zone.run().problems[0]
    assert not zone.ask("verify", zone.landing)["ok"]
    zone.drop(name, true)
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2], {})
