import os
import signal

import hypothesis
import pytest

from tests.support.browser import chromium, page  # noqa: F401
from tests.support.inbox import Inbox
from tests.support.postgres import Postgres
from tests.support.s3 import bucket, object_store  # noqa: F401
from tests.support.warehouses import fakesnow, local_bigquery  # noqa: F401
from tests.support.zone import Zone

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
hypothesis.settings.register_profile("repeatable", deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("repeatable")
# A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Escapes the logs of file names that are not UTF-8, which xdist's workers cannot send."""
    report = yield
    report.sections = [
        (name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections
    ]
    return report


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database. Its password is `s3cret-word`, which no output may hold."""
    return postgres.new_database()


@pytest.fixture
def zone(tmp_path):
    return Zone(tmp_path)


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def any_zone(request, tmp_path):
    """A zone for each destination. With Postgres, the audit is there too."""
    if request.param != "postgres":
        return Zone(tmp_path, {"type": request.param, "path": f"warehouse.{request.param}"})
    server = request.getfixturevalue("postgres")
    return Zone(tmp_path, {"type": "postgres", "url": server.new_database()}, server.new_database())


@pytest.fixture
def inbox():
    with Inbox() as receiver:
        yield receiver
