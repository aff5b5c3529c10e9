"""Ports for an app server."""

from __future__ import annotations

import contextlib
import os
import socket

from nox_layers.errors import UserError

HOST = "127.0.0.1"
# Below every system's range for outgoing connections, any of which could take a port that we chose.
_LOWEST, _HIGHEST = 20000, 32000
_BLOCK = 20


class Ports:
    """A free port for the server, followed by ``spare`` more for whatever it starts."""

    def __init__(self, spare: int) -> None:
        self._claims = contextlib.ExitStack()
        self.choose(spare)

    def choose(self, spare: int) -> None:
        blocks = (_HIGHEST - _LOWEST - spare) // _BLOCK
        first = int.from_bytes(os.urandom(4), "big")
        for attempt in range(blocks):
            self.port = _LOWEST + (first + attempt) % blocks * _BLOCK
            self.spare = range(self.port + 1, self.port + 1 + spare)
            if self.claim():
                return
        raise UserError(f"no {spare + 1} ports in a row are free from {_LOWEST} up: lower spare-ports")

    def claim(self) -> bool:
        """Keep other workers and runs off these ports, by holding the UDP port that leads each block."""
        self.release()
        try:
            for port in range(self.port, self.spare.stop):
                if port % _BLOCK == 0:
                    self._claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((HOST, port))
                with socket.socket() as probe:
                    probe.bind((HOST, port))
        except OSError:
            self.release()
            return False
        return True

    def release(self) -> None:
        self._claims.close()
