"""Stands between a client and a store, to count, hold or refuse its reads."""

import gzip
import http.client
import threading
from contextlib import closing, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.stores import GcsEmulator


class Watcher:
    """The requests that a store has had. An object's path has `/landing/` in it, and a listing's does not."""

    def __init__(self):
        self.requests = []
        self.intercept = lambda path: None
        """May return a status, with which the request is then refused."""

    def __call__(self, path):
        self.requests.append(path)
        return self.intercept(path)

    def take(self):
        """How many listings there have been since the last call, and the objects that were asked for."""
        requests, self.requests = self.requests, []
        objects = [
            path.split("/landing/")[1].removesuffix("?alt=media") for path in requests if "/landing/" in path
        ]
        return len(requests) - len(objects), sorted(objects)


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, store, watcher):
        super().__init__(("127.0.0.1", 0), Relay)
        self.store, self.watcher = store, watcher
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.is_gcs = isinstance(store, GcsEmulator)
        self.turn = threading.Lock() if self.is_gcs else nullcontext()  # That emulator has one thread.
        self.encoded = set()
        """The names of the GCS objects with `Content-Encoding: gzip`, which are served as Google documents.
        """

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, path = self.server, unquote(self.path)
        if status := server.watcher(path):
            self.send_error(status)
            return
        with server.turn, closing(http.client.HTTPConnection("127.0.0.1", server.store.port)) as link:
            link.request(self.command, self.path, headers=dict(self.headers))
            answer = link.getresponse()
            body = answer.read()
        headers = {name.title(): value for name, value in answer.getheaders()}
        headers.pop("Transfer-Encoding", None)
        if server.is_gcs and any(f"/{name}?alt=media" in path for name in server.encoded):
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                headers["Content-Encoding"] = "gzip"
            else:
                body = gzip.decompress(body)
                del headers["Content-Length"]
        self.send_response_only(answer.status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
