"""An audit that was lost finds the archived files before it needs them."""

import pytest

from tests.support.zone import rows_csv


@pytest.mark.parametrize("is_dropped", [True, False])
def test_the_first_run_or_reload_reads_from_the_archive(zone, is_dropped):
    zone.configure(after_load={"move_to": "archive"})
    zone.drop("a.csv", rows_csv(1))
    zone.run()
    for file in zone.root.glob("audit.db*"):
        file.unlink()
    if is_dropped:
        zone.sql("drop table items")
    assert not zone.run().problems
    assert zone.call("reload", "a.csv").exit_code == 0
    assert zone.ids() == [1]
