"""A vendor's feed under the sensor: companions that land late, and the archive."""

import gzip

import dagster as dg

from tests.pipeline.test_companions import digest
from tests.support.deployment import Daemon, home
from tests.support.wrappings import GnuPG, zipped
from tests.support.zone import rows_csv


def test_late_companions_wake_the_sensor_and_the_archive_refills_the_table(zone, tmp_path):
    zone.configure(ready_file="{stem}.done", after_load={"move_to": "archive"})
    with dg.DagsterInstance.from_config(str(home(tmp_path))) as instance:
        daemon = Daemon(zone, instance)

        def outcomes():
            """Whether each run that the sensor asks for succeeds. After them it must be quiet."""
            runs = daemon.work()
            assert daemon.tick() == []
            return [run.success for run in runs]

        zone.drop("a.csv.gz", gzip.compress(rows_csv(1).encode()))
        assert (outcomes(), list(zone.findings())) == ([True], ["file_waiting"])
        zone.drop("a.csv.md5", digest("other", "md5"))
        zone.drop("a.done", "")
        assert (outcomes(), zone.ids()) == ([False], [])
        zone.drop("a.csv.md5", digest(rows_csv(1), "md5"))
        assert (outcomes(), zone.ids(), list(zone.landing.iterdir())) == ([True], [1], [])
        zone.sql("drop table items")
        zone.drop("b.csv", rows_csv(2))
        zone.drop("b.csv.md5", digest(rows_csv(2), "md5"))
        zone.drop("b.done", "")
        assert (outcomes(), zone.ids(), zone.findings()) == ([True], [1, 2], {})


def test_encrypted_archives_load_once_under_the_sensor(zone, tmp_path):
    with GnuPG() as gpg, dg.DagsterInstance.from_config(str(home(tmp_path))) as instance:
        gpg.make("us")
        zone.configure(pgp={"key": gpg.secret("us")})
        daemon = Daemon(zone, instance)
        whole = gpg.encrypt(zipped({"a.csv": rows_csv(1), "b.csv": rows_csv(2)}))
        zone.drop("one.pgp", whole[:-20])
        assert ([run.success for run in daemon.work()], daemon.tick(), zone.ids()) == ([False], [], [])
        zone.drop("one.pgp", whole, age=500)
        zone.drop("two.zip.pgp", gpg.encrypt(zipped({"b.csv": rows_csv(2), "c.csv": rows_csv(3)})))
        assert ([run.success for run in daemon.work()], daemon.tick(), zone.ids()) == ([True], [], [1, 2, 3])
