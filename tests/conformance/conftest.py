"""The conformance suite: what every destination must do alike. A new one needs a line in `DESTINATIONS`."""

import os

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


BIGQUERY_SHARE = {
    "test_a_commit_loses",
    "test_of_two_loads_on_one_head_the_second_is_refused",
    "test_runs_with_audits_of_their_own_load_each_file_once",
    "test_a_kill_next_to_the_commit_of_a_correction",
    "test_append_through_growth_repairs_and_losses",
    "test_snapshots",
    "test_changes_and_a_new_sequence",
    "test_upserts",
    "test_corrections_of_a_day_and_equal_bytes_for_two",
    "test_no_type_raises_a_false_alarm",
    "test_every_field_comes_back",
    "test_rows_are_found_by_their_hash_and_values_of_any_type",
    "test_a_column_without_values_takes_the_type_of_the_first",
}
"""What runs on BigQuery by default. Its emulator needs five minutes for the whole suite."""


@pytest.fixture(params=DESTINATIONS)
def destination(request, tmp_path):
    is_left_out = request.param == "bigquery" and request.node.originalname not in BIGQUERY_SHARE
    if is_left_out and not os.environ.get("ALL_BIGQUERY_TESTS"):
        pytest.skip("slow on BigQuery's emulator; set ALL_BIGQUERY_TESTS=1")
    return DESTINATIONS[request.param](request, tmp_path)


@pytest.fixture
def feed(destination, tmp_path):
    """A project that loads into the destination's table `items`."""
    zone = Zone(tmp_path / "project", destination.settings)
    zone.sql = destination.sql
    return zone
