"""The project's own server, as one worker runs it."""

from __future__ import annotations

import contextlib
import http.client
import signal
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from nox_layers import system
from nox_layers.durations import format_duration
from nox_layers.plugin.sqlite import guard
from nox_layers.protocol import fill
from nox_layers.services.app.ports import HOST, Ports
from nox_layers.services.lifecycle import Service, ServiceError, poll
from nox_layers.services.log import Log
from nox_layers.services.scratch import Scratch
from nox_layers.system.ports import listens_alone

# Python then runs its exit handlers, and they save coverage.
_STOP_SIGNAL = signal.SIGINT if system.HAS_SIGNALS else signal.SIGTERM


@dataclass(frozen=True)
class ServerOptions:
    serve: list[str]
    cwd: str
    ready: str | None
    timeout: float
    seed: list[str] | None
    reset_url: str | None
    spare_ports: int
    #: For the SQLite guard.
    guarded_places: list[str]

    @property
    def seeds_through_server(self) -> bool:
        return any("{app_url}" in word or "{port}" in word for word in self.seed or [])


class App:
    """Its ports and folders are its own from the start; the process comes and goes."""

    def __init__(self, options: ServerOptions) -> None:
        self.options = options
        self.ports = Ports(options.spare_ports)
        self.scratch = Scratch("app")
        (self.scratch.path / "work").mkdir()
        self.log: Log | None = None
        self._service: Service | None = None
        # Ctrl-C can stop it while another thread is starting it.
        self._stopping = threading.Lock()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.ports.port}"

    @property
    def addresses(self) -> list[str]:
        return [f"{HOST}:{port}" for port in (self.ports.port, *self.ports.spare)]

    @property
    def db_path(self) -> Path:
        return self.scratch.path / "app.sqlite3"

    @property
    def placeholders(self) -> dict[str, str]:
        return {
            "app_url": self.url,
            "port": str(self.ports.port),
            "ports.first": str(self.ports.spare.start),
            "ports.last": str(self.ports.spare.stop - 1),
            "work_dir": str(self.scratch.path / "work"),
            "db_path": str(self.db_path),
        }

    @property
    def running(self) -> bool:
        return self._service is not None and self._service.running

    def boot(self, log: Path, env: Mapping[str, str], placeholders: Mapping[str, str]) -> None:
        """Seed and start for the first time, and wait until it is ready."""
        self.log = Log(log)
        if not self.options.seeds_through_server:
            self._seed(env, placeholders)
        self.start(env, placeholders)
        if self.options.seeds_through_server:
            self._seed(env, placeholders)

    def start(
        self, env: Mapping[str, str], placeholders: Mapping[str, str], args: Sequence[str] = ()
    ) -> None:
        self.stop()
        self._service = self._launch(
            "the app server", [*self.options.serve, *args], env, placeholders, may_daemonize=True
        )
        try:
            self._await_ready(self._service)
        except BaseException:
            self.stop()
            raise

    def error(self, happened: str) -> ServiceError:
        assert self._service
        return self._service.error(happened)

    def call_reset_url(self) -> None:
        if path := self.options.reset_url:
            try:
                status = self._request("POST", path, self.options.timeout)
            except OSError as error:
                raise self.error(f"did not answer POST {path}, the reset-url ({error})") from None
            if not 200 <= status < 300:
                raise self.error(f"answered {status} to POST {path}, the reset-url")

    def stop(self) -> None:
        with self._stopping:
            if self._service:
                self._service.stop()
            self._service = None

    def close(self) -> None:
        with contextlib.closing(self.scratch):
            self.stop()
            self.ports.release()
            if self.log:
                self.log.close()

    def _seed(self, env: Mapping[str, str], placeholders: Mapping[str, str]) -> None:
        if self.options.seed:
            seeding = self._launch("the seed command", self.options.seed, env, placeholders)
            seeding.finish(self.options.timeout, "raise ready-timeout if it needs longer")

    def _launch(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        placeholders: Mapping[str, str],
        may_daemonize: bool = False,
    ) -> Service:
        assert self.log
        # {db_path} and the private profile are each in a scratch folder.
        env = {**env, **guard.variables([*self.options.guarded_places, str(self.scratch.path.parent)], env)}
        return Service(
            name,
            [fill(word, dict(placeholders)) for word in command],
            # Buffered output would land in the part of the log that belongs to a later test.
            env={**env, "PORT": str(self.ports.port), "APP_URL": self.url, "PYTHONUNBUFFERED": "1"},
            cwd=self.options.cwd,
            log=self.log.path,
            scratch=self.scratch,
            stop_signal=_STOP_SIGNAL,
            grace=3,
            may_daemonize=may_daemonize,
        )

    def _await_ready(self, service: Service) -> None:
        port, path, deadline = self.ports.port, self.options.ready, time.monotonic() + self.options.timeout
        state = f"nothing listens on {HOST}:{port}; pass {{port}} to it in `serve`, or raise ready-timeout"

        def listens() -> bool:
            service.check()
            socket.create_connection((HOST, port), timeout=1).close()
            return True

        def answers() -> bool:
            nonlocal state
            service.check()
            state = f"GET {path} got no answer"
            status = self._request("GET", path or "/", max(deadline - time.monotonic(), 1))
            state = f"GET {path} answered {status}; check the layer's `ready`"
            return status < 400

        def is_ours() -> bool:
            return listens_alone(service.child.family.members(), port)

        if poll(listens, self.options.timeout):
            # A server that reloads or hands its socket on can slip between two looks at the processes.
            if not poll(is_ours, 1):
                service.check()
                raise service.error(
                    f"does not own port {port}: another program listens there. "
                    "To test a server that runs elsewhere, such as in a container, set E2E_BASE_URL"
                )
            if not path or poll(answers, deadline - time.monotonic()):
                return
        raise service.error(f"was not ready after {format_duration(self.options.timeout)}: {state}")

    def _request(self, method: str, path: str, timeout: float) -> int:
        # Straight to the socket, whatever proxy variables and cassettes are in force.
        target = quote(path, safe="/?&=%:@+,;")
        lines = [f"{method} {target} HTTP/1.1", f"Host: {HOST}:{self.ports.port}", "Connection: close"]
        with socket.create_connection((HOST, self.ports.port), timeout) as connection:
            connection.sendall("\r\n".join([*lines, "Content-Length: 0", "", ""]).encode())
            with http.client.HTTPResponse(connection, method=method) as response:
                try:
                    response.begin()
                    response.read(1 << 20)
                except http.client.HTTPException as error:
                    raise OSError(repr(error)) from None
                return response.status
