"""Loopback servers that count who reaches them."""

import contextlib
import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

ISSUED = "dummy/issued+t0ken-9f8e7d"


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.hits += 1
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode("latin-1")
        status, headers, body = 200, {}, {"path": self.path, "sent": sent, "hit": self.server.hits}
        if self.path.startswith("/redirect?to="):
            status, headers = 302, {"Location": unquote(self.path.partition("=")[2])}
        elif self.path.startswith("/login"):
            headers = {"sEt-CoOkIe": "sid=dummy-cookie-5c4b3a; Path=/", "Content-Encoding": "gzip"}
            body |= {"access_token": ISSUED, "note": f"use {ISSUED}", "seen": self.headers["X-Api-Key"]}
        data = json.dumps(body).encode()
        data = gzip.compress(data) if "Content-Encoding" in headers else data
        self.send_response(status)
        for name, value in {
            **headers,
            "Content-Type": "application/json",
            "Content-Length": len(data),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def http_stub(host="127.0.0.1"):
    with _Server((host, 0), _Handler) as server:
        server.hits, server.port = 0, server.server_address[1]
        server.url = f"http://{host}:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def was_reached(listener: socket.socket):
    """Whether a connection waits at a socket that nobody serves."""
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True
