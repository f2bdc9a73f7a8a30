import pytest

from filedge_dagster.config.connectors import Connector
from tests.destinations.support import Destination


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def destination(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("server")
    return Destination(Connector(type=request.param, path=str(tmp_path / "warehouse" / "dest.db")))


@pytest.fixture(params=["duckdb", "sqlite"])
def file(request, tmp_path):
    return Destination(Connector(type=request.param, path=str(tmp_path / "dest.db")))


@pytest.fixture
def server(postgres_url):
    return Destination(Connector(type="postgres", url=postgres_url))
