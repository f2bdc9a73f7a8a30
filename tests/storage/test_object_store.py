"""Pipelines on S3, GCS, Azure and SFTP, with every read watched, and some held or refused."""

import gzip
import hashlib
import json
import logging
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.core.errors import ConfigError, Unavailable
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load import groups
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.storage import content, downloads, open_folder, remote
from filedge_dagster.storage.hashing import FileChanged
from filedge_dagster.storage.secrets import redact_options
from filedge_dagster.storage.stores import base, gcs
from tests.support.s3 import SECRET
from tests.support.stores import account_key
from tests.support.tools import free_port
from tests.support.zone import event, rows_csv

on_object_stores = pytest.mark.parametrize("kind", ["s3", "gs", "abfs"])


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def shown(zone, done, caplog):
    """All that a command printed, logged and stored."""
    audit = b"".join(path.read_bytes() for path in zone.root.glob("audit.db*"))
    return done.output + caplog.text + audit.decode(errors="replace")


@pytest.mark.parametrize("kind", ["s3"])
def test_more_objects_than_a_page_holds(zone, proxy):
    objects = {f"{number}.csv": rows_csv(number) for number in range(1010)}
    objects["7.csv.manifest.json"] = event(record_count=1)
    proxy.bucket.put(objects)
    assert zone.pending_work()
    assert proxy.take() == (2, [])
    assert (zone.run().problems, zone.ids()) == ([], list(range(1010)))
    assert proxy.take() == (2, sorted(objects))
    assert (zone.pending_work(), zone.run().files, proxy.take()) == ({}, [], (4, []))

    proxy.bucket.put({"5.csv": rows_csv(5, -5), "6.csv.manifest.json": event()})
    proxy.bucket.remove("8.csv")
    zone.configure(**proxy.settings, file_pattern="**/*")
    assert (zone.run().committed, zone.ids()) == (1, [-5, *range(1010)])
    assert proxy.take() == (2, ["5.csv", "6.csv.manifest.json"])


@on_object_stores
@pytest.mark.parametrize("kept", [0, 1000], ids=["read again to load", "kept in memory"])
def test_reads_go_in_parallel(zone, proxy, monkeypatch, kept):
    monkeypatch.setattr(content, "KEPT_BYTES", kept)
    monkeypatch.setattr(downloads, "KEPT_BYTES", 0)
    proxy.bucket.put({f"{number}.csv": rows_csv(number) for number in range(content.REQUESTS_AT_ONCE)})
    together = threading.Barrier(content.REQUESTS_AT_ONCE, timeout=10)

    def hold(path):
        with suppress(threading.BrokenBarrierError):
            if "/landing/" in path:
                together.wait()

    proxy.intercept = hold
    assert (zone.run().committed, together.broken) == (content.REQUESTS_AT_ONCE, False)


def test_a_load_apart_from_its_scan_makes_one_request_for_each_object(zone, proxy):
    proxy.bucket.put({"a.csv": rows_csv(1)})
    project = load_project(zone.file)
    with Audit(project.audit_db_url) as audit:
        scanner, loader = (Runner(RunContext(project, "orders", audit)) for _ in range(2))
        scanner.register(scanner.discover())
        proxy.take()
        loader.load()
    assert (zone.ids(), proxy.take()) == ([1], (0, ["a.csv"]))


def test_large_objects_sub_folders_and_odd_names(zone, proxy, monkeypatch, caplog):
    monkeypatch.setattr(remote, "IN_MEMORY_BYTES", 2000)
    monkeypatch.setattr(groups, "STREAM_BYTES", 2000)
    monkeypatch.setattr(base, "RANGE_BYTES", 2000)
    names = ["a b+c%20é.csv", "star*[1].csv", "what?#1.csv", "10:30.csv", "x/deep.csv"]
    proxy.bucket.put({name: rows_csv(-number) for number, name in enumerate(names, 1)})
    proxy.bucket.put({"large*.csv": rows_csv(*range(1000)), "empty.csv": ""})
    assert (zone.run().problems, zone.ids()) == ([], list(range(-4, 1000)))
    assert "are not scanned (x)" in caplog.text
    zone.configure(**proxy.settings, file_pattern="**")
    assert (zone.run().committed, zone.pending_work()) == (1, {})


def test_a_hiccup_is_retried_with_back_off(zone, proxy, caplog):
    proxy.bucket.put({"a.csv": rows_csv(1)})
    proxy.intercept = lambda path: 502 if proxy.requests.count(path) <= 2 else None
    assert (zone.run().problems, zone.ids()) == ([], [1])
    assert [record.args[-1] for record in caplog.records if "Trying again" in record.msg] == [0.01, 0.02] * 2


def test_a_store_that_stays_down_blames_no_file(zone, proxy):
    proxy.bucket.put({"a.csv": rows_csv(1)})
    proxy.intercept = lambda path: 502 if "/landing/" in path else None
    stopped = zone.run()
    assert (stopped.error.code, stopped.failed) == ("landing_unavailable", 0)
    proxy.intercept = lambda path: None
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})


def test_an_empty_prefix_is_sound(zone, proxy):
    assert (zone.run().problems, zone.pending_work()) == ([], {})


@pytest.mark.parametrize("depth", [1, None])
def test_an_empty_prefix_needs_no_right_outside_it(proxy, depth):
    proxy.intercept = lambda path: None if "prefix=landing/" in path else 403
    folder = open_folder(proxy.bucket.url, proxy.settings["storage_options"])
    assert folder.list(depth).files == {}
    proxy.intercept = lambda path: 403
    with pytest.raises(Unavailable, match="landing_unavailable"):
        folder.list(depth)


def test_a_long_lived_process_sees_what_comes_changes_and_goes(zone, proxy):
    options = proxy.settings["storage_options"] | {"use_listings_cache": True}
    zone.configure(**proxy.settings | {"storage_options": options})
    proxy.bucket.put({"a.csv": rows_csv(1), "b.csv": rows_csv(2)})
    assert (zone.run().committed, zone.pending_work()) == (2, {})
    proxy.bucket.put({"a.csv": rows_csv(1, 3), "c.csv": rows_csv(4)})
    proxy.bucket.remove("b.csv")
    proxy.take()
    assert zone.pending_work()
    assert (zone.run().problems, zone.ids(), zone.pending_work()) == ([], [1, 2, 3, 4], {})
    assert proxy.take() == (3, ["a.csv", "c.csv"])


@pytest.mark.parametrize(("room", "times"), [(1 << 20, 1), (100, 2)])
def test_a_large_file_is_downloaded_once_if_the_disk_has_room(zone, proxy, monkeypatch, room, times):
    monkeypatch.setattr(content, "KEPT_FILE_BYTES", 100)
    monkeypatch.setattr(groups, "STREAM_BYTES", 2000)
    monkeypatch.setattr(downloads, "KEPT_BYTES", room)
    proxy.bucket.put({"large.csv": rows_csv(*range(1000)), "medium.csv": rows_csv(*range(-50, 0))})
    assert (zone.run().problems, zone.ids()) == ([], list(range(-50, 1000)))
    assert proxy.take()[1] == sorted(["large.csv", "medium.csv"] * times)


def test_a_wrapped_file_is_checked_loaded_and_archived_with_its_companions(zone, proxy):
    bucket, options = proxy.bucket, proxy.bucket.store.options()
    archive = bucket.url.replace("/landing", "/archive")
    keys = {"storage_options": options, "after_load": {"move_to": archive}, "on_reused_name": "append"}
    zone.configure(**proxy.settings | keys, ready_file="{stem}.done")
    for number in (1, 2):
        text = rows_csv(number)
        bucket.put({"a #1.csv.gz": gzip.compress(text.encode()), "a #1.csv.md5": md5(text)})
        assert zone.run().committed == 0
        bucket.put({"a #1.done": ""})
        assert (zone.run().problems, open_folder(bucket.url, options).list().files) == ([], {})
    assert (len(open_folder(archive, options).list().files), zone.findings(), zone.pending_work()) == (
        6,
        {},
        {},
    )
    zone.sql("drop table items")
    assert (zone.run().problems, zone.ids()) == ([], [1, 2])

    bucket.put({"b.csv": rows_csv(3), "b.csv.md5": md5("other"), "b.done": ""})
    assert (zone.run().failed, zone.ids(), len(open_folder(bucket.url, options).list().files)) == (
        1,
        [1, 2],
        3,
    )


@pytest.mark.parametrize("kind", ["gs", "abfs", "sftp"])
def test_nothing_is_overwritten_or_half_written_and_only_what_was_listed_is_deleted(proxy):
    folder = open_folder(proxy.bucket.url, proxy.bucket.store.options())

    def torn():
        yield b"half"
        raise FileChanged("b")

    folder.create("a", lambda: [b"first"], "origin")
    with pytest.raises(FileExistsError):
        folder.create("a", lambda: [b"second"], "origin")
    with pytest.raises(FileChanged):
        folder.create("b", torn, "origin")
    ((name, first),) = folder.list().files.items()
    assert (name, folder.read("a", 9)) == ("a", b"first")
    folder.remove("a", first.signature)
    folder.create("a", lambda: [b"second"], "origin")
    folder.remove("a", first.signature)
    assert (folder.list().files.keys(), folder.read("a", 9)) == ({"a"}, b"second")


@on_object_stores
@pytest.mark.parametrize("range_bytes", [1 << 20, 500], ids=["whole", "in ranges"])
def test_objects_with_a_content_encoding_load(zone, proxy, monkeypatch, range_bytes):
    monkeypatch.setattr(base, "RANGE_BYTES", range_bytes)
    text = rows_csv(*range(300))
    sent = {"a.csv": text, "a.csv.md5": md5(text), "a.csv.manifest.json": json.dumps(event(record_count=300))}
    for name, clear in sent.items():
        proxy.bucket.put_encoded(name, gzip.compress(clear.encode()))
    proxy.server.encoded = set(sent)
    assert (zone.run().problems, zone.ids()) == ([], list(range(300)))
    assert (zone.findings(), zone.pending_work()) == ({}, {})


@on_object_stores
@pytest.mark.parametrize("depth", [1, None])
def test_objects_that_stand_for_folders_are_no_files(proxy, kind, depth):
    bucket = proxy.bucket
    bucket.put({"x/a.csv": rows_csv(1), "x_$folder$": "", "empty.csv": ""})
    if kind != "s3":  # SeaweedFS keeps real directories.
        bucket.put({"x": "", "y/": ""})
    if kind == "abfs":
        bucket.put({"vacant": ""}, metadata={"hdi_isfolder": "true"})
    found = open_folder(bucket.url, proxy.settings["storage_options"]).list(depth)
    assert set(found.files) == ({"empty.csv"} if depth else {"empty.csv", "x/a.csv"})


def test_one_unreadable_object_does_not_stop_the_others(zone, proxy):
    proxy.bucket.put({"a.csv": rows_csv(1), "b.csv": rows_csv(2)})
    proxy.intercept = lambda path: 403 if "/landing/a.csv" in path else None
    assert (zone.run().error, zone.ids(), list(zone.findings())) == (None, [2], ["file_unreadable"])
    proxy.intercept = lambda path: None
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1, 2], {})


@pytest.mark.parametrize("step", ["hashing", "loading"])
@pytest.mark.parametrize("status", [403, 429], ids=["credential expires", "throttling"])
def test_a_store_that_refuses_everything_midway_blames_no_file(zone, proxy, monkeypatch, status, step):
    monkeypatch.setattr(content, "KEPT_BYTES", 0)
    monkeypatch.setattr(downloads, "KEPT_BYTES", 0)
    proxy.bucket.put({"a.csv": rows_csv(1)})
    proxy.intercept = lambda path: (
        status if len(proxy.requests) > {"hashing": 1, "loading": 2}[step] else None
    )
    stopped = zone.run()
    assert (stopped.error.code, stopped.failed) == ("landing_unavailable", 0)
    assert "file_unreadable" not in zone.findings()
    proxy.intercept = lambda path: None
    assert (zone.run().problems, zone.ids(), zone.findings()) == ([], [1], {})


@pytest.mark.parametrize("fault", ["secret", "bucket", "server"])
def test_errors_are_clear_and_hold_no_credentials(zone, proxy, kind, caplog, fault):
    caplog.set_level(logging.INFO)
    store, url = proxy.bucket.store, proxy.bucket.url
    endpoint = None if kind == "sftp" else proxy.server.endpoint
    wrong = {
        "secret": store.options(endpoint, f"{SECRET}-mistyped"),
        "bucket": {},
        "server": store.options(f"http://{f'me:{SECRET}@' * (kind == 's3')}127.0.0.1:{free_port()}"),
    }
    if (kind, fault) == ("gs", "secret"):
        proxy.intercept = lambda path: 401
    if fault == "bucket":
        url = url.replace("/landing", "-absent/landing")
    zone.configure(dir=url, storage_options=proxy.settings["storage_options"] | wrong[fault])
    done = zone.call("run")
    assert (done.exit_code, "landing_unavailable: " in done.stderr) == (1, True)
    secrets = (SECRET, account_key(), account_key(f"{SECRET}-mistyped"))
    assert [secret for secret in secrets if secret in shown(zone, done, caplog)] == []


@pytest.mark.parametrize("kind", ["abfs"])
@pytest.mark.parametrize(("year", "ids"), [(2999, [1]), (2001, [])], ids=["valid", "expired"])
def test_a_sas_token_never_shows(zone, proxy, caplog, year, ids):
    from azure.storage.blob import generate_container_sas

    caplog.set_level(logging.INFO)
    bucket, store = proxy.bucket, proxy.bucket.store
    bucket.put({"a.csv": rows_csv(1)})
    token = generate_container_sas(
        store.ACCOUNT, bucket.name, account_key(), permission="rl", expiry=datetime(year, 1, 1, tzinfo=UTC)
    )
    zone.configure(**proxy.settings | {"storage_options": store.options(sas_token=token)})
    done, signature = zone.call("run"), token.partition("sig=")[2]
    assert (zone.ids(), "landing_unavailable" in done.stderr) == (ids, not ids)
    zone.configure(**proxy.settings | {"dir": f"{bucket.url}?{token}"})
    refused = zone.call("run")
    assert "storage_options.sas_token" in refused.stderr
    assert signature not in shown(zone, done, caplog) + refused.output


@pytest.mark.parametrize("kind", ["abfs"])
@pytest.mark.parametrize("place", ["az://{}", "abfss://{}@tests.dfs.core.windows.net"])
def test_azure_has_other_spellings(proxy, place):
    proxy.bucket.put({"a.csv": "text"})
    folder = open_folder(f"{place.format(proxy.bucket.name)}/landing/", proxy.settings["storage_options"])
    assert (list(folder.list(1).files), folder.read("a.csv", 9)) == (["a.csv"], b"text")


def test_secret_options_are_taken_out_of_errors():
    options = {"connection_string": "AccountName=acme;AccountKey=a+b/c==", "token": {"private_key": "hush"}}
    text = "acme refused a+b/c==, a%2Bb%2Fc%3D%3D and hush"
    assert redact_options(text, options) == "acme refused ***, *** and ***"


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure"), ("sftp", "sshfs", "sftp")],
)
def test_a_missing_extra_is_named(monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    gcs._file_system.cache_clear()
    with pytest.raises(ConfigError, match=rf"missing_extra: .*pip install .*\[{extra}\]"):
        open_folder(f"{scheme}://127.0.0.1/landing")


@pytest.mark.parametrize(
    "keys", [{}, {"delivery": "folder", "ready_file": "_SUCCESS"}], ids=["files", "a folder"]
)
def test_many_files_that_memory_has_no_room_for_are_downloaded_once(zone, proxy, monkeypatch, keys):
    monkeypatch.setattr(content, "KEPT_BYTES", 0)
    zone.configure(**proxy.settings, file_pattern="day/*.csv", **keys)
    parts = {f"day/{number}.csv": rows_csv(number) for number in range(5)}
    proxy.bucket.put(parts | {"day/_SUCCESS": ""})
    assert (zone.run().problems, zone.ids()) == ([], list(range(5)))
    assert proxy.take()[1] == sorted(parts)
