import os
from contextlib import ExitStack

import pytest

from filedge_dagster.storage import remote
from filedge_dagster.storage.stores.sftp import SftpStore
from tests.support.proxy import Proxy, Watcher
from tests.support.sftp import SftpServer
from tests.support.stores import Azurite, GcsEmulator

os.environ["GCSFS_NO_TELEMETRY"] = "1"  # It would look for Google's metadata server.
os.environ["NO_GCE_CHECK"] = "true"

SERVERS = {"s3": "object_store", "gs": "gcs_emulator", "abfs": "azurite", "sftp": "sftp_server"}
NO_RETRIES_OF_ITS_OWN = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@pytest.fixture(scope="session")
def gcs_emulator():
    with GcsEmulator() as server:
        yield server


@pytest.fixture(scope="session")
def azurite():
    with Azurite() as server:
        yield server


@pytest.fixture(scope="session")
def sftp_server():
    with SftpServer() as server:
        yield server


@pytest.fixture(params=SERVERS)
def kind(request):
    return request.param


@pytest.fixture
def proxy(request, kind, zone, monkeypatch):
    """Points the zone at a new bucket, and watches its reads. Parametrize `kind` to choose the stores."""
    monkeypatch.setattr(remote, "BACK_OFF_SECONDS", (0.01, 0.02))
    monkeypatch.setattr(SftpStore, "settle_at_least", 0)
    store, watcher = request.getfixturevalue(SERVERS[kind]), Watcher()
    with ExitStack() as stack:
        if kind == "sftp":
            monkeypatch.setattr(store, "watch", watcher)
            options = store.options()
        else:
            watcher.server = stack.enter_context(Proxy(store, watcher))
            options = store.options(watcher.server.endpoint) | (NO_RETRIES_OF_ITS_OWN if kind == "s3" else {})
        watcher.bucket = store.new_bucket()
        watcher.settings = {"dir": watcher.bucket.url, "storage_options": options, "settle_seconds": 0}
        zone.configure(**watcher.settings)
        yield watcher
