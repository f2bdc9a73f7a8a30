"""The conformance suite: what every destination must do alike. A new one needs a line in `DESTINATIONS`."""

import pytest

from tests.destinations.support import Destination, LakeDestination
from tests.support import lakes, warehouses
from tests.support.zone import Zone


def _database_file(kind):
    return lambda request, folder: Destination({"type": kind, "path": f"{folder}/warehouse/dest.db"})


def _lake(kind):
    return lambda request, folder: LakeDestination(lakes.settings(kind, folder))


def _postgres(request, folder):
    return Destination({"type": "postgres", "url": request.getfixturevalue("postgres_url")})


DESTINATIONS = {
    "duckdb": _database_file("duckdb"),
    "sqlite": _database_file("sqlite"),
    "postgres": _postgres,
    "delta": _lake("delta"),
    "iceberg": _lake("iceberg"),
    "snowflake": lambda request, folder: warehouses.destination("snowflake", request),
    "bigquery": lambda request, folder: warehouses.destination("bigquery", request),
}
"""Each makes an empty destination, from the test's request and folder."""


@pytest.fixture(params=DESTINATIONS)
def destination(request, tmp_path):
    return DESTINATIONS[request.param](request, tmp_path)


@pytest.fixture
def feed(destination, tmp_path):
    """A project that loads into the destination's table `items`."""
    zone = Zone(tmp_path / "project", destination.settings)
    zone.sql = destination.sql
    return zone
