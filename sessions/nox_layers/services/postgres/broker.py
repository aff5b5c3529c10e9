"""The process that owns a job's PostgreSQL. It reads a ``Spec``, and lives until its input ends."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from multiprocessing.connection import Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.errors import UserError
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.client import Spec
from nox_layers.services.postgres.own import OwnServers

if TYPE_CHECKING:
    from nox_layers.services.postgres.reset import Resetter, Site
    from nox_layers.services.postgres.shared import SharedServer

_FIRST_WORKER = "main"


class Lease:
    """One worker's database. It is set up in the background, and the first use waits for it."""

    def __init__(self, source: OwnServers | SharedServer, worker: str) -> None:
        self._stack = ExitStack()
        self._resetter: Resetter | None = None
        self._outcome: tuple[Address, Callable[[], Site]] | Exception
        self._closing = threading.Lock()
        self._starting = threading.Thread(target=self._start, args=(source, worker), daemon=True)
        self._starting.start()

    def _start(self, source: OwnServers | SharedServer, worker: str) -> None:
        try:
            self._outcome = source.lease(worker, self._stack)
        except Exception as error:
            self._outcome = error
        else:
            # psycopg loads while pytest collects, and not in the first test.
            threading.Thread(
                target=importlib.import_module, args=[f"{__package__}.reset"], daemon=True
            ).start()

    def started(self) -> tuple[Address, Callable[[], Site]]:
        self._starting.join()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def resetter(self) -> Resetter:
        from nox_layers.services.postgres.reset import Resetter

        if self._resetter is None:
            self._resetter = Resetter(self.started()[1]())
        return self._resetter

    def close(self) -> None:
        self._starting.join(1)
        with self._closing:
            if self._resetter:
                self._resetter.close()
            self._stack.close()


class Broker:
    def __init__(self, spec: Spec) -> None:
        self.source: OwnServers | SharedServer
        if spec.dsn:
            from nox_layers.services.postgres import shared

            self.source = shared.SharedServer(spec)
        else:
            self.source = OwnServers(spec)
        self.leases: list[Lease] = []
        self.early: dict[str, Lease] = {}
        #: How many resets took each way.
        self.ways: dict[str, int] = {}

    def start(self, worker: str) -> Lease:
        self.leases.append(lease := Lease(self.source, worker))
        return lease

    def close(self) -> list[str]:
        closers = [threading.Thread(target=lease.close) for lease in self.leases]
        for closer in closers:
            closer.start()
        for closer in closers:
            closer.join()
        return self.source.close()


class Conversation:
    """Each public method answers the request of its name."""

    def __init__(self, broker: Broker, connection: Any) -> None:
        self._broker, self._connection = broker, connection
        self._lease: Lease | None = None

    def serve(self) -> None:
        with contextlib.suppress(EOFError, OSError), self._connection:
            while True:
                request, arguments = json.loads(self._connection.recv_bytes())
                try:
                    self._send("answer", getattr(self, request)(**arguments))
                except UserError as error:
                    self._send("error", str(error))
                except Exception as error:
                    traceback.print_exc()
                    self._send("error", f"PostgreSQL: {request} failed: {error}")
        if self._lease:
            self._lease.close()

    def _send(self, kind: str, value: object) -> None:
        self._connection.send_bytes(json.dumps([kind, value]).encode())

    def _tidy(self, work: dict[str, str]) -> list[str]:
        self._send("tidy", work)
        served: list[str] = json.loads(self._connection.recv_bytes())
        return served

    @property
    def _mine(self) -> Lease:
        assert self._lease
        return self._lease

    def build(self, folder: str) -> None:
        assert isinstance(self._broker.source, OwnServers)
        self._broker.source.build(Path(folder))

    def open(self, folder: str | None) -> dict[str, str]:
        facts = self._broker.source.open(folder)
        # It starts while pytest does.
        self._broker.early[_FIRST_WORKER] = self._broker.start(_FIRST_WORKER)
        return facts

    def lease(self, worker: str) -> dict[str, Any]:
        self._lease = self._broker.early.pop(worker, None) or self._broker.start(worker)
        return asdict(self._lease.started()[0])

    def reset(self, after_test: bool) -> bool:
        way, stale = self._mine.resetter().reset(self._tidy, after_test=after_test)
        self._broker.ways[way] = self._broker.ways.get(way, 0) + 1
        return stale

    def custom_settings(self, files: list[str]) -> list[str]:
        return self._mine.resetter().custom_settings(files)

    def snapshot(self) -> None:
        self._mine.resetter().snapshot(self._tidy)

    def create_empty(self) -> dict[str, Any]:
        return asdict(self._mine.resetter().create_empty())

    def load(self, address: dict[str, Any], file: str) -> None:
        self._mine.started()[1]().preparer.load(Path(file), Address(**address))

    def drop_empty(self, address: dict[str, Any]) -> None:
        self._mine.resetter().drop_empty(Address(**address))

    def finish(self) -> dict[str, Any]:
        return {"notes": self._broker.close(), "resets": self._broker.ways}


def _listen(broker: Broker, listener: Listener) -> None:
    while True:
        threading.Thread(target=Conversation(broker, listener.accept()).serve, daemon=True).start()


def main() -> None:
    # The watchdog's signal comes as our input ends, and must not cut the clean-up short.
    signal.signal(signal.SIGTERM, lambda *_: None)
    spec = Spec(**json.loads(sys.stdin.buffer.readline()))
    broker = Broker(spec)
    threading.Thread(target=_listen, args=(broker, Listener(spec.socket, backlog=128)), daemon=True).start()
    sys.stdin.buffer.read()
    broker.close()
    # Watchdogs end whatever the other threads have started.
    os._exit(0)


if __name__ == "__main__":
    main()
