"""DNS, HTTP, TLS and UDP servers that write down all that reaches them: outside_servers.py DIRECTORY ADDRESS..."""

import functools
import http.server
import json
import socket
import socketserver
import ssl
import sys
import threading
from pathlib import Path

DIRECTORY = Path(sys.argv[1])


def note(*words):
    with open(DIRECTORY / "seen", "a") as file:
        file.write(" ".join(map(str, words)) + "\n")


class Web(http.server.SimpleHTTPRequestHandler):
    def setup(self):
        note("tcp", *self.request.getsockname()[:2])
        if self.server.server_address[1] == 443:
            self.request = CONTEXT.wrap_socket(self.request, server_side=True)
        super().setup()

    def do_GET(self):
        if self.path == "/endless":
            self.send_response(200)
            self.end_headers()
            while not threading.Event().wait(0.1):
                self.wfile.write(b".")
        super().do_GET()

    def log_message(self, *_):
        pass


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        if self.server.server_address[1] != 53:
            return note("udp", *self.server.server_address[:2])
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
            at += query[at] + 1
        note("dns", name := ".".join(labels))
        address = json.loads((DIRECTORY / "names.json").read_text()).get(name)
        has_answer = bool(address) and query[at + 1 : at + 3] == b"\0\1"
        header = query[:2] + bytes([0x85, 0x80 if address else 0x83, 0, 1, 0, has_answer, 0, 0, 0, 0])
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(address) if has_answer else b""
        return sock.sendto(header + query[12 : at + 5] + answer, self.client_address)


def serve(kind, address, port, handler):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    settings = {"address_family": family, "request_queue_size": 1024, "handle_error": lambda *_: None}
    threading.Thread(target=type("Server", (kind,), settings)((address, port), handler).serve_forever).start()


CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
CONTEXT.load_cert_chain(DIRECTORY / "site/ca.pem", DIRECTORY / "key.pem")
for each in sys.argv[2:]:
    for number in (80, 443, 8081):
        serve(socketserver.ThreadingTCPServer, each, number, functools.partial(Web, directory=DIRECTORY / "site"))
    for number in (53, 9999):
        serve(socketserver.UDPServer, each, number, Datagrams)
note("listening", sys.argv[2])
threading.Event().wait()
