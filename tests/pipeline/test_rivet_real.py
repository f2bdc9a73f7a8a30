"""The real Rivet exports from a real Postgres, and our tables equal the source."""

import json
import shutil
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from tests.support.rivet import COLUMNS, MODES, RealRivet


@pytest.fixture
def real(postgres_url, tmp_path):
    with RealRivet(postgres_url, tmp_path / "rivet") as driver:
        yield driver


def load(zone, path, **keys):
    entry = {"dir": str(path), "dest_table": "orders", "settle_seconds": 0, "keys": [], **keys}
    zone.set(pipelines={}, rivet={"shop": entry})
    return zone.run("shop").problems


def _instant(value):
    moment = datetime.fromisoformat(str(value))
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _parsed(value):
    return json.loads(value) if isinstance(value, str) else value


# Each takes a value as any of the databases gives it, or as exact text, and loses nothing.
PLAIN = {
    "weight": struct.Struct("f").pack,
    "paid": bool,
    "amount": lambda value: Decimal(str(value)),
    "huge": lambda value: Decimal(str(value)),
    "due_on": lambda value: date.fromisoformat(str(value)),
    "placed_at": _instant,
    "updated_at": _instant,
    "opens": lambda value: time.fromisoformat(str(value)),
    "attrs": _parsed,
    "ref": str,
    "blob": bytes,
    "sizes": _parsed,
    "tags": _parsed,
}


def plain(rows):
    return [
        {
            name: value if value is None else PLAIN.get(name, lambda same: same)(value)
            for name, value in zip(COLUMNS, row, strict=True)
        }
        for row in rows
    ]


def source(real):
    """Rivet writes an interval as ISO 8601 text."""
    database, names = real.url.rpartition("/")[2], ", ".join(COLUMNS).replace("lead", "lead::text")
    real.sql(f"alter database {database} set intervalstyle = iso_8601")
    return plain(real.sql(f"select {names} from orders order by id"))


def ours(zone):
    names = ("cast(updated_at as text)" if name == "updated_at" else f'"{name}"' for name in COLUMNS)
    return plain(zone.rows(", ".join(names), "orders"))


def test_full(real, any_zone):
    real.insert(1, 60)
    assert load(any_zone, real.export("full")) == []
    real.sql("delete from orders where id % 4 = 0; update orders set note = 'changed' where id < 9")
    assert load(any_zone, real.export("full")) == []
    assert ours(any_zone) == source(real)
    assert any_zone.findings() == {}


def test_incremental(real, any_zone):
    for first in (1, 31):
        real.insert(first, first + 29)
        assert load(any_zone, real.export("incremental")) == []
    assert load(any_zone, real.export("incremental")) == []
    assert ours(any_zone) == source(real)
    assert any_zone.findings() == {}


def test_cdc_by_keys(real, any_zone):
    real.insert(1, 30)
    assert load(any_zone, real.export("cdc"), keys=["id"]) == []
    real.insert(31, 60)
    real.sql("update orders set note = 'first' where id % 3 = 0")
    real.export("cdc")
    real.sql("update orders set note = 'a' where id = 6; update orders set note = 'b' where id = 6")
    real.sql("delete from orders where id % 5 = 0; update orders set id = 9000 where id = 1")
    assert load(any_zone, real.export("cdc"), keys=["id"]) == []
    assert ours(any_zone) == source(real)
    assert any_zone.findings() == {}


def test_cdc_as_a_log(real, any_zone):
    real.insert(1, 2)
    assert load(any_zone, real.export("cdc")) == []
    real.insert(3, 3)
    real.sql("update orders set qty = 7 where id = 2; delete from orders where id = 1")
    assert load(any_zone, real.export("cdc")) == []
    events = set(any_zone.rows("id, __op, qty", "orders"))
    assert events == {
        (1, None, -463),
        (2, None, -426),
        (3, "insert", -389),
        (2, "update", 7),
        (1, "delete", None),
    }


@pytest.mark.parametrize("mode", sorted(MODES.keys() - {"full", "incremental", "cdc"}))
def test_other_modes(real, zone, mode):
    for first in (1, 801):
        real.insert(first, first + 799)
        path = real.export(mode)
        assert load(zone, path, keyset="add" if mode == "keyset_incremental" else "replace") == []
    assert ours(zone) == source(real)


@pytest.mark.parametrize("emptied", [False, True])
@pytest.mark.parametrize("mode", ["incremental", "keyset_incremental"])
def test_lost_state(real, zone, mode, emptied):
    real.insert(1, 5)
    load(zone, path := real.export(mode), keyset="add")
    real.lose_state()
    if emptied:
        shutil.rmtree(path)
    [problem] = load(zone, real.export(mode), keyset="add")
    assert problem.startswith("export_restarted")
    assert zone.ids("orders") == [1, 2, 3, 4, 5]


def test_the_source_gains_and_loses_a_column(real, zone):
    real.insert(1, 2)
    load(zone, real.export("incremental"))
    real.insert(3, 3)
    real.sql("alter table orders drop qty, add colour text default 'red'")
    assert load(zone, path := real.export("incremental")) == []
    assert zone.rows("id, qty, colour", "orders") == [(1, -463, None), (2, -426, None), (3, None, "red")]
    change = "added colour (string); removed qty (int32)"
    assert zone.findings()["schema_changed"]["message"] == change
    assert [finding["message"] for finding in zone.ask("verify", path)["findings"]] == [change]
