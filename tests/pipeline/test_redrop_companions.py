"""A redrop file is a delivery of its own, and waits for none of the sender's companions."""

import pytest

from tests.support.feeds import ID, ids_csv

QUARANTINE = {"enabled": True, "dir": "quarantine", "max_invalid_rows": 5}


@pytest.mark.parametrize("keys", [{"file_pattern": "**/*"}, {"delivery": "folder", "write_mode": "truncate"}])
@pytest.mark.parametrize("folder", ["", "out/"])
def test_a_redrop_file_adds_its_rows_at_once(zone, keys, folder):
    zone.configure(columns=[ID], quarantine=QUARANTINE, ready_file="_SUCCESS", **keys)
    zone.drop("out/a.csv", ids_csv("x", 2))
    zone.drop("out/_SUCCESS", "", age=590)
    zone.run()
    (file,) = (zone.root / "quarantine").iterdir()
    zone.drop(folder + file.name.replace(".quarantine.", ".redrop."), '{"id": 1}\n', age=100)
    assert zone.pending_work()
    zone.run()
    assert (zone.ids(), zone.findings(), zone.pending_work()) == ([1, 2], {}, {})
