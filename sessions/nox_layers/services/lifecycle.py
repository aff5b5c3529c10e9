"""One life cycle for every server that we start: start, ready, stop."""

from __future__ import annotations

import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from nox_layers.durations import format_duration
from nox_layers.errors import UserError
from nox_layers.services.scratch import Scratch
from nox_layers.system.processes import Child

T = TypeVar("T")


class ServiceError(UserError):
    """A service failed. The text ends with the service's own last words."""


class Service:
    """A started process whose output is appended to ``log``. It ends with the ``with`` block, or its owner.

    ``scratch`` is the folder that holds its files, if it has one: the sweep ends the process before
    it removes the folder. The other options are ``Child``'s.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | str,
        log: Path,
        scratch: Scratch | None = None,
        grace: float = 5,
        **options: Any,
    ) -> None:
        self.name, self.log = name, log
        log.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, log.open("ab") as file:
            self._log_start = file.tell()
            scratch = scratch or stack.enter_context(Scratch("service"))
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            child = Child(command, env=env, cwd=cwd, grace=grace, **(streams | options))
            self.child = stack.enter_context(child)
            scratch.note(self.child.family)
            self._stack = stack.pop_all()

    @property
    def pid(self) -> int:
        return self.child.pid

    @property
    def running(self) -> bool:
        status, family = self.child.process.poll(), self.child.family
        # A shell may put a server in the background and exit.
        return status is None or (status == 0 and family.is_deep and bool(family.members()))

    def check(self) -> None:
        if not self.running:
            raise self.error(f"exited with status {self.child.process.returncode} before it was ready")

    def ready(self, probe: Callable[[], T | None], timeout: float, remedy: str = "") -> T:
        """The first true answer of ``probe``. Raises ``ServiceError`` if it exits or time runs out."""

        def ask() -> T | None:
            self.check()
            return probe()

        if answer := poll(ask, timeout):
            return answer
        raise self.error(f"was not ready after {format_duration(timeout)}{remedy and f' ({remedy})'}")

    def finish(self, timeout: float | None, remedy: str = "") -> None:
        """For a step that ends by itself: raises ``ServiceError`` unless it succeeds in time."""
        with self:
            status = self.child.wait(timeout)
        if timeout and status is None:
            raise self.error(f"did not finish in {format_duration(timeout)}{remedy and f' ({remedy})'}")
        if status != 0:
            raise self.error(f"exited with status {status}")

    def tail(self, lines: int = 20) -> str:
        """The end of what this process wrote."""
        with self.log.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, 2) - 400 * lines))
            return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-lines:])

    def error(self, happened: str) -> ServiceError:
        tail = self.tail()
        return ServiceError(f"{self.name} {happened}" + (f"; {self.log} ends:\n{tail}" if tail else ""))

    def stop(self) -> None:
        self._stack.close()

    def __enter__(self) -> Service:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def poll(probe: Callable[[], T | None], timeout: float) -> T | None:
    """The first true answer of ``probe``, or ``None`` after ``timeout``. An ``OSError`` means "not yet"."""
    started = time.monotonic()
    while True:
        try:
            if answer := probe():
                return answer
        except OSError:
            pass
        waited = time.monotonic() - started
        if waited >= timeout:
            return None
        # Waking late by a twentieth of the wait so far keeps quick starts quick and slow ones cheap.
        time.sleep(min(0.001 + waited / 20, 0.1))


def free_port() -> int:
    """A loopback port that was free a moment ago. Check that whoever listens there later is yours."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
