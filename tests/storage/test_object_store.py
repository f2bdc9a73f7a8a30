"""Pipelines on S3, with every request going through a proxy that counts, holds or refuses it."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from filedge_dagster import load_project
from filedge_dagster.audit.database import Audit
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.load import files as file_source
from filedge_dagster.pipeline.runner import Runner
from filedge_dagster.storage import content, open_folder, remote
from tests.support.s3 import SECRET
from tests.support.tools import free_port
from tests.support.zone import event, rows_csv

NO_RETRIES_OF_ITS_OWN = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), Relay)
        self.store, self.requests = store, []
        self.intercept = lambda path: None
        """May return a status, with which the request is then refused."""

    def take(self):
        """How many listings there have been since the last call, and the objects that were asked for."""
        requests, self.requests = self.requests, []
        objects = [path.split("/landing/")[1] for path in requests if "/landing/" in path]
        return len(requests) - len(objects), sorted(objects)


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(self.path)
        if status := self.server.intercept(self.path):
            self.send_error(status)
            return
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.store.port)) as link:
            link.request(self.command, self.path, headers=dict(self.headers))
            answer = link.getresponse()
            body = answer.read()
        self.send_response_only(answer.status)
        headers = {name.title(): value for name, value in answer.getheaders()}
        headers.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(zone, bucket, monkeypatch):
    monkeypatch.setattr(remote, "BACK_OFF_SECONDS", (0.01, 0.02))
    with Proxy(bucket.store) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        server.bucket = bucket
        options = bucket.store.options() | {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        server.settings = {"dir": bucket.url, "storage_options": options | NO_RETRIES_OF_ITS_OWN}
        zone.configure(**server.settings)
        yield server
        server.shutdown()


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


@pytest.mark.parametrize("kept", [0, 1000], ids=["read again to load", "kept in memory"])
def test_reads_go_in_parallel(zone, proxy, monkeypatch, kept):
    monkeypatch.setattr(content, "KEPT_BYTES", kept)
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
    monkeypatch.setattr(file_source, "STREAM_BYTES", 2000)
    names = ["a b+c%20é.csv", "star*[1].csv", "what?.csv", "10:30.csv", "x/deep.csv"]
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
    proxy.intercept = lambda path: None if "prefix=landing/" in unquote(path) else 403
    folder = open_folder(proxy.bucket.url, proxy.settings["storage_options"])
    assert folder.list(depth).files == {}
    proxy.intercept = lambda path: 403
    with pytest.raises(Unavailable, match="landing_unavailable"):
        folder.list(depth)


@pytest.mark.parametrize("fault", ["secret", "bucket", "server"])
def test_errors_are_clear_and_hold_no_credentials(zone, proxy, caplog, fault):
    proxy.bucket.put({"a.csv": rows_csv(1)})
    zone.run()
    options = proxy.settings["storage_options"]
    wrong = {
        "secret": {"storage_options": options | {"secret": f"{SECRET}-mistyped"}},
        "bucket": {"dir": "s3://no-such-bucket/landing"},
        "server": {
            "storage_options": options | {"endpoint_url": f"http://me:{SECRET}@127.0.0.1:{free_port()}"}
        },
    }
    zone.configure(**proxy.settings | wrong[fault])
    done = zone.call("run")
    assert (done.exit_code, "landing_unavailable: " in done.stderr) == (1, True)
    assert SECRET not in done.output + caplog.text
    assert all(SECRET.encode() not in path.read_bytes() for path in zone.root.glob("audit.db*"))
