"""A fault proxy on a unix socket, in front of a real or fake engine.

A fault is a function of an Exchange. `Proxy.on` attaches one to the calls that match a pattern.
"""

import json
import re
import socket
import socketserver
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote


class Exchange:
    """One request. `call` reads like "DELETE /volumes/x?force=1", without the API version."""

    def __init__(self, proxy, client):
        self.proxy = proxy
        self.client = client
        self._reader = client.makefile("rb")
        self.method, self.target, _ = self._reader.readline().decode().split()
        self.headers = list(iter(lambda: self._reader.readline().rstrip(b"\r\n"), b""))
        self.call = f"{self.method} {unquote(re.sub(r'^/v[0-9.]+', '', self.target))}"

    def forward(self, take=None, in_mid_body=None, body=None):
        """Lets the engine act. `take` gets each piece of its reply, and returns true to hang up.

        With a `body`, nothing more is read from the client, so the engine does not learn that it has gone.
        """
        headers = self.headers
        if not any(header.lower().startswith(b"upgrade:") for header in headers):
            headers = [h for h in headers if not h.lower().startswith(b"connection:")] + [b"Connection: close"]
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.proxy.upstream)
            engine.sendall(b"\r\n".join([f"{self.method} {self.target} HTTP/1.1".encode(), *headers, b"", b""]))
            if in_mid_body:
                start = b""
                while len(start) < 100_000 and not start.endswith(b"\r\n0\r\n\r\n"):
                    start += self._reader.read1(1 << 16) or b"\r\n0\r\n\r\n"
                engine.sendall(start)
                in_mid_body()
            if body is None:
                threading.Thread(target=self._pass_input, args=(engine,), daemon=True).start()
            elif body:
                engine.sendall(body)
            try:
                while (data := engine.recv(1 << 18)) and not (take or self.client.sendall)(data):
                    pass
            finally:
                engine.shutdown(socket.SHUT_RDWR)

    def _pass_input(self, engine):
        with suppress(OSError, ValueError):
            while data := self._reader.read1(1 << 18):
                engine.sendall(data)
            engine.shutdown(socket.SHUT_WR)

    def swallow_body(self):
        """Returns the body as it was sent."""
        fields = dict(header.lower().split(b": ", 1) for header in self.headers)
        pieces = [self._reader.read(int(fields.get(b"content-length", 0)))]
        while b"transfer-encoding" in fields and pieces[-1] != b"\r\n":
            size = self._reader.readline()
            pieces += [size, self._reader.read(int(size, 16) + 2)]
        return b"".join(pieces)

    def send(self, status, body=b""):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"HTTP/1.1 {status} Proxied\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        self.client.sendall(head.encode() + body)


def answer(status, body=b""):
    """Answers in the engine's place."""

    def fault(exchange):
        exchange.swallow_body()
        exchange.send(status, body)

    return fault


def refuse(status, message="refused by the proxy"):
    return answer(status, {"message": message})


def hang(exchange):
    exchange.proxy.closing.wait()


def drip(exchange):
    """Never slow enough for a per-read timeout, and never done."""
    exchange.swallow_body()
    exchange.client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
    _trickle(exchange)


def drip_headers(exchange):
    exchange.client.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    _trickle(exchange)


def _trickle(exchange):
    while not exchange.proxy.closing.wait(0.1):
        exchange.client.sendall(b" ")


def drop(exchange):
    """Hangs up before the engine hears of the call."""


def drop_after(exchange):
    """Hangs up once the engine has acted."""
    exchange.forward(lambda data: True)


def cut_after(marker):
    """Passes the reply on until `marker` has gone by."""

    def fault(exchange):
        exchange.forward(lambda data: exchange.client.sendall(data) or marker in data)

    return fault


def garble(exchange):
    drop_after(exchange)
    exchange.send(200, b'{"Id": [<html>')


def lie(exchange):
    """Reports success, and does nothing."""
    invented = {"Id": "f" * 64, "Name": "invented", "status": "done"}
    answer(*((201, invented) if re.search(r"/create|/exec$", exchange.call) else (200,)))(exchange)


def ignore_filters(exchange):
    exchange.target = re.sub(r"filters=[^&]*", "", exchange.target)
    exchange.forward()


def before(action, fault=Exchange.forward):
    def both(exchange):
        action()
        fault(exchange)

    return both


def midway(action):
    """Acts while the engine is at work on a transfer, and so holds whatever it locks. Any other call waits for it."""

    def fault(exchange):
        pending = [action]

        def take(data):
            while pending:
                pending.pop()()
            exchange.client.sendall(data)

        if re.match(r"GET .*/archive", exchange.call):
            exchange.forward(take)
        elif re.match(r"PUT .*/archive", exchange.call):
            exchange.forward(in_mid_body=action)
        else:
            before(action)(exchange)

    return fault


class Slow:
    """Lets the engine hear of the call late, after `action`. `landed` is set when it has acted."""

    def __init__(self, action, seconds=3):
        self._action = action
        self._seconds = seconds
        self.landed = threading.Event()

    def __call__(self, exchange):
        try:
            self._action()
            time.sleep(self._seconds)
            exchange.forward()
        finally:
            self.landed.set()


class ActsLate:
    """Ends the exchange with the client by `fault`, and lets the engine act a second later. Then `landed` is set."""

    def __init__(self, fault=drop):
        self._fault = fault
        self.landed = threading.Event()

    def __call__(self, exchange):
        try:
            body = exchange.swallow_body()
            self._fault(exchange)
            exchange.client.shutdown(socket.SHUT_RDWR)
            time.sleep(1)
            exchange.forward(lambda data: True, body=body)
        finally:
            self.landed.set()


@dataclass
class Rule:
    pattern: str
    fault: object
    skip: int
    times: float
    seen: int = 0
    hits: int = 0


class Proxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path, upstream):
        super().__init__(str(path), None)
        self.url = f"unix://{path}"
        self.upstream = upstream
        self.calls = []
        self.rules = []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, pattern, fault, *, skip=0, times=float("inf")):
        self.rules.append(Rule(pattern, fault, skip, times))
        return self.rules[-1]

    def seen(self, pattern):
        return [call for call in self.calls if re.match(pattern, call)]

    def finish_request(self, request, _):
        with suppress(OSError, ValueError):
            exchange = Exchange(self, request)
            self._fault_for(exchange.call)(exchange)
        with suppress(OSError):
            request.shutdown(socket.SHUT_RDWR)

    def _fault_for(self, call):
        with self._lock:
            self.calls.append(call)
            for rule in self.rules:
                if re.match(rule.pattern, call):
                    rule.seen += 1
                    if rule.skip < rule.seen <= rule.skip + rule.times:
                        rule.hits += 1
                        return rule.fault
        return Exchange.forward

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()
