"""A loopback HTTP server that starts and stops at once, whatever its clients are doing."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import re
import selectors
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

from nox_layers.errors import UserError
from nox_layers.plugin import isolation

LARGEST_BODY = 32 * 2**20
LOG_ENTRIES, LOG_BYTES = 1000, 64 * 2**20
_SECRET = re.compile(r"auth|key|token|secret|cookie|password|signature|credential", re.IGNORECASE)

S = TypeVar("S", bound="LoopbackServer")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    #: By lower-case name.
    headers: dict[str, str]
    body: bytes = field(repr=False)

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def redacted(self) -> Request:
        query, headers = (
            {name: "[redacted]" if _SECRET.search(name) else value for name, value in values.items()}
            for values in (self.query, self.headers)
        )
        return Request(self.method, self.path, query, headers, self.body)


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


class Exchange(BaseHTTPRequestHandler):
    """One client's connection, in a thread of its own."""

    protocol_version = "HTTP/1.1"
    # Otherwise a line that is not HTTP is answered with no status.
    default_request_version = "HTTP/1.0"
    disable_nagle_algorithm = True
    server: Any

    def do_GET(self) -> None:
        try:
            body = self._read_body()
        except Refusal as refusal:
            return self.send_error(refusal.status, refusal.text)
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(path), dict(parse_qsl(query, True)), headers, body)
        self.server.log(request)
        try:
            return self.server.answer(request, self)  # type: ignore[no-any-return]
        except Refusal as refusal:
            return self.server.refuse(refusal, self)  # type: ignore[no-any-return]

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def send(self, status: int, headers: dict[str, str], body: bytes, *, complete: bool = True) -> None:
        """Answer in one write. A body that is not ``complete`` is left open."""
        if complete:
            headers = headers | {"content-length": str(len(body))}
        else:
            headers, body = headers | {"transfer-encoding": "chunked"}, b"%x\r\n%b\r\n" % (len(body), body)
        if self.close_connection:
            headers["connection"] = "close"
        lines = [f"HTTP/1.1 {status} {self.responses.get(status, ['Error'])[0]}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        if any("\r" in line or "\n" in line for line in lines):
            raise UserError(f"a header may not hold a line break: {headers!r}")
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        self.connection.sendall(head if self.command == "HEAD" else head + body)

    def hold(self, seconds: float | None) -> None:
        """Wait, for ever if ``None``. Raises ``ConnectionError`` as soon as either side hangs up."""
        deadline = time.monotonic() + (seconds or 0)
        self.server.held.add(self.connection)
        try:
            with contextlib.suppress(TimeoutError):
                while seconds is None or (seconds := deadline - time.monotonic()) > 0:
                    self.connection.settimeout(seconds)
                    if not self.connection.recv(2**16):
                        raise ConnectionResetError
        finally:
            self.server.held.discard(self.connection)
            self.connection.settimeout(None)

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self.server.refuse(Refusal(code, message or self.responses[code][0]), self)
        # Closing on a client that is still sending would reset the connection before it read the answer.
        self.connection.shutdown(socket.SHUT_WR)
        self.hold(10)

    def handle_expect_100(self) -> bool:
        length = self.headers.get("content-length", "")
        return (length.isdecimal() and float(length) > LARGEST_BODY) or super().handle_expect_100()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(_size(self.headers.get("content-length", "0"), 10, LARGEST_BODY))
        body = bytearray()
        while size := _size(self.rfile.readline(1024).partition(b";")[0], 16, LARGEST_BODY - len(body)):
            body += self.rfile.read(size + 2)[:size]
        while self.rfile.readline(1024).strip():
            pass
        return bytes(body)


def _size(text: str | bytes, base: int, room: int) -> int:
    with contextlib.suppress(ValueError):
        if (size := int(text, base)) > room:
            raise Refusal(413, f"the request's body is larger than the limit of {LARGEST_BODY >> 20} MiB")
        if size >= 0:
            return size
    raise Refusal(400, "the length of the request's body is not a number of bytes")


class LoopbackServer:
    """Serves from the moment that it is made until ``close()``, or the end of a ``with`` block."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
        except OSError as error:
            raise UserError(f"cannot listen on port {port}: {error.strerror}. Choose another.") from None
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        if isolation.FOLDER_VARIABLE in os.environ:
            isolation.allow(os.environ, f"127.0.0.1:{self.port}")
        #: Connections whose request is being kept waiting.
        self.held: set[socket.socket] = set()
        #: How many requests came, those that have left the log included.
        self.request_count = 0
        self._log: collections.deque[Request] = collections.deque()
        self._logged_bytes = 0
        self._lock = threading.Lock()
        self._clients: dict[socket.socket, threading.Thread] = {}
        self._bell, self._ringer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="nox-layers server", daemon=True)
        self._acceptor.start()

    @property
    def requests(self) -> list[Request]:
        """The latest requests, oldest first, without their credentials."""
        with self._lock:
            return list(self._log)

    def answer(self, request: Request, exchange: Exchange) -> None:
        raise NotImplementedError

    def refuse(self, refusal: Refusal, exchange: Exchange) -> None:
        exchange.send(refusal.status, {"content-type": "text/plain; charset=utf-8"}, refusal.text.encode())

    def log(self, request: Request) -> None:
        entry = request.redacted()
        with self._lock:
            self.request_count += 1
            self._log.append(entry)
            self._logged_bytes += len(entry.body)
            while len(self._log) > LOG_ENTRIES or self._logged_bytes > LOG_BYTES:
                self._logged_bytes -= len(self._log.popleft().body)

    def reset(self) -> None:
        """Empty the log, and hang up on the requests that are kept waiting."""
        with self._lock:
            self._log.clear()
            self._logged_bytes = self.request_count = 0
        self._hang_up(self.held.copy())

    def close(self) -> None:
        if self._ringer.fileno() != -1:
            # Sending, because a forked child may hold a copy that would keep a closed end open.
            self._ringer.send(b"!")
            self._acceptor.join()
            self._hang_up(set(self._clients.copy()))
            for end in (self._listener, self._bell, self._ringer):
                end.close()
            isolation.withdraw(f"127.0.0.1:{self.port}")

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            for end in (self._listener, self._bell):
                selector.register(end, selectors.EVENT_READ)
            while all(key.fileobj is self._listener for key, _ in selector.select()):
                with contextlib.suppress(OSError):
                    connection, address = self._listener.accept()
                    connection.setblocking(True)
                    client = threading.Thread(target=self._serve, args=(connection, address), daemon=True)
                    self._clients[connection] = client
                    client.start()

    def _serve(self, connection: socket.socket, address: tuple[str, int]) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                Exchange(connection, address, self)  # type: ignore[arg-type]
        finally:
            del self._clients[connection]

    def _hang_up(self, connections: set[socket.socket]) -> None:
        threads = [thread for connection in connections if (thread := self._clients.get(connection))]
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join(5)
