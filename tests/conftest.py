import os

import pytest

from tests.support.postgres import Postgres

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database. Its password is `s3cret-word`, which no output may hold."""
    return postgres.new_database()
