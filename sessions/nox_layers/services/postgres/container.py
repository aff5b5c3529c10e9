"""PostgreSQL in a container, for a machine that has no other. The broker treats it as it does any server."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from nox_layers.services.docker.engine import Engine
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.server import THROWAWAY
from nox_layers.terminal import progress

_START_TIMEOUT = 120


@contextlib.contextmanager
def started(
    host: str, image: str, user: str, password: str | None, settings: Mapping[str, str], log: Path
) -> Iterator[str]:
    """Yields the server's URL."""
    password = password or os.urandom(12).hex()
    chosen = {**THROWAWAY, "max_connections": "500", **settings}
    options = [word for name, value in chosen.items() for word in ("-c", f"{name}={value}")]
    env = {"POSTGRES_USER": user, "POSTGRES_PASSWORD": password, "POSTGRES_DB": "postgres"}
    with Engine(host) as engine:
        with progress(f"starting {image}"):
            container = engine.start(image, options, env=env, ports=[5432])
            container.ready(lambda it: _takes_logins(it.host, it.port(), user), timeout=_START_TIMEOUT)
        try:
            yield Address(container.host, container.port(), user, password, "postgres").url()
        finally:
            log.write_text(container.logs(), encoding="utf-8")


def _takes_logins(host: str, port: int, user: str) -> bool:
    """Docker accepts on the port before the server listens, and the server before it is ready."""
    greeting = struct.pack("!HH", 3, 0) + f"user\0{user}\0database\0postgres\0\0".encode()
    with socket.create_connection((host, port), timeout=5) as connection:
        connection.sendall(struct.pack("!I", len(greeting) + 4) + greeting)
        return connection.recv(1) == b"R"
