"""The fake engine's HTTP server."""

import json
import re
import socketserver
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

API_VERSION = "1.41"


class Refusal(Exception):
    """The arguments are the status and the message."""


class Reply(NamedTuple):
    """For what is not plain JSON. `stream` is called after the headers, with a function that sends bytes."""

    body: bytes = b""
    headers: tuple = ()
    status: int = 200
    stream: object = None


class Server(socketserver.ThreadingUnixStreamServer):
    """`answer` takes the call, its query and its body. It returns a Reply, a value for JSON, or None."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path, answer):
        super().__init__(path, _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        with suppress(OSError):
            reply = self._answer()
            length = () if reply.stream else (("Content-Length", len(reply.body)),)
            headers = [f"{name}: {value}" for name, value in (("Api-Version", API_VERSION), *length, *reply.headers)]
            self.wfile.write("\r\n".join([f"HTTP/1.0 {reply.status} Fake", *headers, "", ""]).encode())
            if reply.stream:
                reply.stream(self._send)
            elif self.command != "HEAD":
                self._send(reply.body)

    def _send(self, data):
        with suppress(OSError):  # A command goes on when its client has left.
            self.wfile.write(data)

    def _answer(self):
        url = urlsplit(self.path)
        call = f"{self.command} {unquote(re.sub(r'^/v[0-9.]+', '', url.path))}"
        query = {name: "\n".join(values) for name, values in parse_qs(url.query).items()}
        body = self._body()
        try:
            reply = self.server.answer(call, query, body if self.command == "PUT" else json.loads(body or "{}"))
        except Refusal as refusal:
            return Reply(json.dumps({"message": refusal.args[1]}).encode(), status=refusal.args[0])
        if reply is None:
            return Reply(status=204)
        return reply if isinstance(reply, Reply) else Reply(json.dumps(reply).encode())

    def _body(self):
        pieces = [self.rfile.read(int(self.headers.get("Content-Length", 0)))]
        while "Transfer-Encoding" in self.headers and (len(pieces) == 1 or pieces[-1]):
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _serve
