"""A mock of a payments API. `GET /charges?after=ID` returns the next page of charges, oldest first."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

PAGE_SIZE = 10


class MockApi(HTTPServer):
    def __init__(self, port: int, charges: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.charges = charges


class _Handler(BaseHTTPRequestHandler):
    server: MockApi

    def do_GET(self) -> None:
        after = int(parse_qs(urlsplit(self.path).query).get("after", ["0"])[0])
        ids = range(after + 1, min(after + PAGE_SIZE, self.server.charges) + 1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([{"id": id_, "amount": id_ * 37 % 500} for id_ in ids]).encode())


if __name__ == "__main__":
    MockApi(8765, charges=95).serve_forever()
