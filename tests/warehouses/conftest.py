import pytest

from tests.support import warehouses
from tests.support.zone import Zone


@pytest.fixture(params=["snowflake", "bigquery"])
def warehouse(request):
    return warehouses.destination(request.param, request)


@pytest.fixture
def snowflake(request):
    return warehouses.destination("snowflake", request)


@pytest.fixture
def bigquery(request):
    return warehouses.destination("bigquery", request)


@pytest.fixture
def feed(warehouse, tmp_path):
    return Zone(tmp_path, warehouse.settings)
