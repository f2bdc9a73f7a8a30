"""The real daemon and webserver, with nobody touching Dagster."""

import dagster as dg

from tests.support.deployment import home, served_keys, serving
from tests.support.tools import ROOT, free_port, wait_for
from tests.support.zone import Zone, event, rows_csv


def test_files_load_alert_and_outlast_an_outage(tmp_path, postgres, inbox):
    database, port = postgres.new_database(), free_port()
    zone = Zone(tmp_path, {"type": "postgres", "url": database})
    zone.configure(source_manifest="required", sensor_interval_seconds=1)
    zone.set(alerts=[{"to": [inbox.address()]}], webserver_url=f"http://127.0.0.1:{port}")
    operator = Zone(tmp_path / "operator", {"type": "postgres", "url": postgres.url()})
    admit = f"alter database {database.rpartition('/')[2]} allow_connections"

    words = "dev", "-f", ROOT / "definitions.py", "--host", "127.0.0.1", "--port", port
    with serving(tmp_path, "dagster", *words, FILEDGE_PROJECT=str(zone.file)):
        zone.drop("first.csv", rows_csv(1, 2), event(record_count=2), age=0)
        wait_for(lambda: zone.ids() == [1, 2], "the first rows", 240)
        wait_for(lambda: "source/api/shop" in served_keys(port), "the sensor to have the new source drawn")

        zone.drop("short.csv", rows_csv(3), event(record_count=9), age=0)
        wait_for(lambda: inbox.alerts, "the alert")

        operator.sql(f"{admit} false")
        zone.drop("dated.csv", rows_csv(4), event(), age=10**8)
        wait_for(lambda: len(inbox.alerts) > 1, "the outage to be alerted")
        operator.sql(f"{admit} true")
        wait_for(lambda: zone.ids() == [1, 2, 4], "the sensor to ask again", 240)

    assert [text.split()[1] for text in inbox.texts()] == ["record_count_mismatch", "destination_unavailable"]
    with dg.DagsterInstance.from_config(str(home(tmp_path))) as instance:
        assert instance.get_runs_count(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE])) >= 2
