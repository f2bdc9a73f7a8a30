import pytest

from filedge_dagster.config.connectors import DatabaseConnector
from tests.destinations.support import Destination, LakeDestination
from tests.support import lakes


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def destination(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("server")
    return Destination(DatabaseConnector(type=request.param, path=str(tmp_path / "warehouse" / "dest.db")))


@pytest.fixture(params=["duckdb", "sqlite"])
def file(request, tmp_path):
    return Destination(DatabaseConnector(type=request.param, path=str(tmp_path / "dest.db")))


@pytest.fixture
def server(postgres_url):
    return Destination(DatabaseConnector(type="postgres", url=postgres_url))


@pytest.fixture(params=lakes.KINDS)
def lake(request, tmp_path):
    return LakeDestination(lakes.settings(request.param, tmp_path))
