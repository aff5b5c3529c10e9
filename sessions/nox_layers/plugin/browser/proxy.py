"""Puts Chromium under the network guard, by having this process make its connections (SOCKS 5, RFC 1928)."""

from __future__ import annotations

import contextlib
import functools
import socket
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from nox_layers.plugin import process

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECTED, _REFUSED = (bytes([5, status, 0, 1, *bytes(6)]) for status in (0, 5))
_BY_NAME = 3
# A full Chromium calls its makers even with background networking off. These send those calls nowhere.
_NOWHERE = "nox-layers.invalid"
_QUIET = [
    f"--{name}=https://{_NOWHERE}"
    for name in ("component-updater=url-source", "gaia-url", "autofill-server-url")
]


def switches(app_url: str | None, on_refusal: Callable[[str], None]) -> list[str]:
    """Chromium's arguments. The app itself is reached directly."""
    direct = ["<-loopback>"]  # Cancels Chromium's own exception for this machine.
    if app_url:
        direct.append(urlsplit(app_url).netloc.rpartition("@")[2])
    return [
        *_QUIET,
        f"--proxy-server=socks5://127.0.0.1:{_listen(on_refusal)}",
        f"--proxy-bypass-list={';'.join(direct)}",
    ]


@functools.cache
def _listen(on_refusal: Callable[[str], None]) -> int:
    listener = socket.create_server(("127.0.0.1", 0))
    process.at_end(listener.close)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                _in_background(_serve, listener.accept()[0], on_refusal)

    _in_background(accept)
    return int(listener.getsockname()[1])


def _in_background(function: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=args, name="nox-layers-browser-proxy", daemon=True)
    thread.start()
    return thread


def _serve(browser: socket.socket, on_refusal: Callable[[str], None]) -> None:
    def read(count: int) -> bytes:
        return browser.recv(count, socket.MSG_WAITALL)

    with browser, contextlib.suppress(OSError, IndexError, UnicodeError):
        read(read(2)[1])
        browser.sendall(_NO_AUTHENTICATION)
        if read(4)[3] != _BY_NAME:  # Chromium sends even an IP address as a name.
            return
        host, port = read(read(1)[0]).decode().strip("[]"), int.from_bytes(read(2), "big")
        if host == _NOWHERE:
            return
        try:
            server = socket.create_connection(("localhost" if host.endswith(".localhost") else host, port))
        except OSError as error:
            on_refusal(f"cannot connect to {host}:{port}: {error}")
            browser.sendall(_REFUSED)
            return
        with server:
            browser.sendall(_CONNECTED)
            sending = _in_background(_copy, browser, server)
            _copy(server, browser)
            sending.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
