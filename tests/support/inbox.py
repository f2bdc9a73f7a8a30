"""A webhook on the loopback address that keeps the alerts it gets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Inbox:
    def __init__(self):
        self.alerts = []
        self.refusing = False
        inbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not inbox.refusing:
                    inbox.alerts.append((self.path.strip("/"), f"{body['title']}\n{body['message']}"))
                self.send_response(503 if inbox.refusing else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def address(self, channel="all"):
        return f"json://127.0.0.1:{self._server.server_port}/{channel}"

    def texts(self, channel="all"):
        return [text for to, text in self.alerts if to == channel]
