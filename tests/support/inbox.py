"""A webhook on the loopback address that keeps the alerts it gets."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Inbox:
    def __init__(self):
        self.alerts = []
        self.requests = []
        self.refusing = False
        self.received = threading.Event()
        self.before_answering = lambda request: None
        self.closed = threading.Event()
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                inbox.requests.append(body)
                if not inbox.refusing:
                    text = body.get("text") or f"{body['title']}\n{body['message']}"
                    inbox.alerts.append((self.path.strip("/"), text))
                inbox.received.set()
                with suppress(OSError):
                    inbox.before_answering(self)
                    self.send_response(503 if inbox.refusing else 200)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def hang(self):
        """From now on, take requests and never answer."""
        self.before_answering = lambda request: self.closed.wait()

    def trickle(self):
        """From now on, answer with a body that never ends."""

        def answer(request):
            request.send_response(200)
            request.end_headers()
            while not self.closed.wait(0.01):
                request.wfile.write(b" ")

        self.before_answering = answer

    def address(self, channel="all", scheme="json"):
        return f"{scheme}://127.0.0.1:{self._server.server_port}/{channel}"

    def texts(self, channel="all"):
        return [text for to, text in self.alerts if to == channel]
