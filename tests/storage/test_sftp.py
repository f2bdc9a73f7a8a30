"""What only a server with real files needs: settling, links, host keys and logins."""

import os
import time
from types import SimpleNamespace
from urllib.parse import quote

import asyncssh
import pytest

from filedge_dagster import load_project
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.pipeline.discover import files as discovery
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.stores.base import WHOLE_SECOND
from filedge_dagster.storage.stores.sftp import SftpStore
from tests.support.s3 import SECRET
from tests.support.zone import event, put, rows_csv

pytestmark = pytest.mark.parametrize("kind", ["sftp"])


def while_waiting(monkeypatch, action):
    """Runs `action` in place of each wait for files to settle, and returns the list of those waits."""
    waits = []
    monkeypatch.setattr(discovery, "time", SimpleNamespace(sleep=lambda s: (waits.append(s), action())))
    return waits


@pytest.mark.parametrize("age", [0, 3600, -3600], ids=["clock right", "clock behind", "clock ahead"])
def test_a_file_that_is_being_written_is_left(zone, proxy, monkeypatch, age):
    zone.configure(**proxy.settings | {"settle_seconds": 5})
    folder = proxy.bucket.path
    put(folder / "a.csv", rows_csv(1), age)
    put(folder / "b.csv", rows_csv(2), age)
    put(folder / "b.csv.manifest.json", '{"eventType"', age)
    put(folder / "whole.csv", rows_csv(3), age)
    waits = while_waiting(
        monkeypatch,
        lambda: (
            put(folder / "a.csv", rows_csv(1, 4), age),
            put(folder / "b.csv.manifest.json", event(), age),
        ),
    )
    assert (zone.run().waiting, zone.ids(), zone.findings(), waits) == (2, [3], {}, [5])
    waits = while_waiting(monkeypatch, lambda: None)
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids(), zone.run().files, waits) == ([], [1, 2, 3, 4], [], [5])


def test_a_rewrite_of_equal_size_within_a_second_is_the_one_that_loads(zone, proxy, monkeypatch):
    monkeypatch.setattr(SftpStore, "settle_at_least", WHOLE_SECOND)
    file, second = proxy.bucket.path / "a.csv", int(time.time())

    def write(number, fraction):
        os.utime(put(file, rows_csv(number)), (second + fraction,) * 2)

    write(1, 0.1)
    waits = while_waiting(monkeypatch, lambda: write(2, 0.9))
    assert (zone.run().problems, zone.ids(), min(waits) > 1) == ([], [2], True)


def test_a_file_that_is_rewritten_as_it_is_read_is_left(zone, proxy):
    file = put(proxy.bucket.path / "a.csv", rows_csv(1))
    proxy.intercept = lambda path: "/landing/" in path and put(file, rows_csv(2), age=0) and None
    assert (zone.run().waiting, zone.ids(), zone.findings()) == (1, [], {})
    proxy.intercept = lambda path: None
    assert (zone.run().problems, zone.ids()) == ([], [2])


def test_links_are_followed_only_inside_the_folder(zone, proxy):
    folder = proxy.bucket.path
    outside = put(folder.parent / "landing-private/other.csv", rows_csv(9))
    (folder / "inside.csv").symlink_to(put(folder / "_kept/a.csv", rows_csv(1)))
    (folder / "outside.csv").symlink_to(outside)
    (folder / "beside").symlink_to(outside.parent)
    (folder / "dangling.csv").symlink_to(folder / "absent")
    os.mkfifo(folder / "pipe.csv")
    zone.configure(**proxy.settings, file_pattern="**/*.csv")
    assert (zone.run().error, zone.ids(), list(zone.findings())) == (None, [1], ["unsafe_path"])
    for path in ("outside.csv", "beside/other.csv"):
        with pytest.raises(BadInput, match="unsafe_path"):
            open_folder(proxy.bucket.url, proxy.settings["storage_options"]).open(path)


@pytest.mark.parametrize("known", ["not set", "null", "another key", "in ~/.ssh"])
def test_the_host_key_is_checked(zone, proxy, monkeypatch, tmp_path, known):
    server, options = proxy.bucket.store, dict(proxy.settings["storage_options"])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("filedge_dagster.storage.stores.sftp._sessions", {})
    del options["known_hosts"]
    if known == "null":
        options["known_hosts"] = None
    elif known == "another key":
        key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
        put(tmp_path / ".ssh/known_hosts", f"[127.0.0.1]:{server.port} {key}")
    elif known == "in ~/.ssh":
        put(tmp_path / ".ssh/known_hosts", server.known_hosts.read_text())
    zone.configure(**proxy.settings | {"storage_options": options})
    error = zone.run().error
    assert error is None if known == "in ~/.ssh" else "host key is unknown or has changed" in error.detail


def test_a_password_in_the_url_works_and_never_shows(zone, proxy, caplog):
    proxy.bucket.put({"a.csv": rows_csv(1), "b.csv": "id\nnot a number\n"})
    options = {key: value for key, value in proxy.settings["storage_options"].items() if key != "password"}
    encoded = quote(SECRET).replace("-", "%2D")
    url = proxy.bucket.url.replace("sender@127.0.0.1", f"sender:{encoded}@127.0.0.1:{options.pop('port')}")
    zone.configure(dir=url, storage_options=options, settle_seconds=0, after_load={"move_to": f"{url}/_done"})
    shown = zone.call("run").output + zone.call("status").output + caplog.text
    shown += "".join(path.read_text(errors="replace") for path in zone.root.glob("audit.db*"))
    assert (zone.ids(), (proxy.bucket.path / "_done/a.csv").exists(), "s3cret" in shown) == ([1], True, False)


def test_one_connection_serves_every_tick_and_is_replaced_when_it_drops(zone, proxy):
    server = proxy.bucket.store
    zone.run()
    before = len(server.connections)
    proxy.bucket.put({"a.csv": rows_csv(1)})
    assert (bool(zone.pending_work()), len(server.connections)) == (True, before)
    server.hang_up()
    assert (zone.run().problems, zone.ids(), len(server.connections)) == ([], [1], before + 1)


@pytest.mark.parametrize("option", ["known_hosts", "client_keys", "pasword"])
def test_an_unusable_option_is_the_fault_of_the_config(proxy, tmp_path, option):
    folder = open_folder(
        proxy.bucket.url, proxy.settings["storage_options"] | {option: str(tmp_path / "none")}
    )
    with pytest.raises(ConfigError, match="unsupported_store"):
        folder.list()


def test_an_archive_on_another_server_is_not_sent_the_password(zone, proxy):
    zone.configure(**proxy.settings, after_load={"move_to": "sftp://sender@127.0.0.2/archive"})
    assert load_project(zone.file).pipelines["orders"].after_load.storage_options is None
