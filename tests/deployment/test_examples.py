import sys

import duckdb
import pytest

from tests.support.checkout import call, copy_checkout
from tests.support.deployment import home
from tests.support.tools import PEERS, program
from tests.support.zone import BIN, put


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home(tmp_path)))
    return copy_checkout(tmp_path / "checkout")


def test_the_demo_loads_once_however_often_it_runs(checkout):
    first, second = (call(sys.executable, "examples/shop/demo.py", cwd=checkout).stdout for _ in range(2))
    assert "failed for the bad file" in first
    assert "The run succeeded" in second
    for output in (first, second):
        assert all(words in output for words in ("charges: 40 rows", "prices: 3 rows", "orders: 60 rows"))
        assert all(words in output for words in ("record_count_mismatch", "duplicate"))


def test_a_year_of_real_flights(checkout):
    program("filedge", PEERS)  # Where `make tools` has run, the data's package can be fetched too.
    output = call(sys.executable, "examples/flights/load.py", cwd=checkout).stdout
    assert "Landed 365 files" in output
    assert output.count("336,776 rows, 350,217,607 miles, 8,255 without dep_time") == 2


def test_a_users_own_assets(checkout):
    project = checkout / "examples/own_assets"
    put(project / "var/landing/sales/a.csv", "shop,amount\nnorth,2\nnorth,3\n")
    for name in ("scan.pdf", "again.pdf"):
        put(project / "var/landing/scans" / name, b"%PDF\x00\xff")
    call(BIN / "dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*", cwd=project)
    with duckdb.connect(project / "var/warehouse.duckdb") as warehouse:
        assert warehouse.sql("from revenue").fetchall() == [("north", 5)]
    assert [path.read_bytes() for path in (project / "var/archive").iterdir()] == [b"%PDF\x00\xff"]
