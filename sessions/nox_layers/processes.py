"""Child processes that end when we do, even by ``kill -9``. Standard library only."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError

# Standard input closes when its only writer, the owner, dies.
_WATCHDOG = 'trap "" INT TERM HUP; read _; kill -s "$2" -- "-$1" && sleep "$3" && kill -s KILL -- "-$1"'


class Child:
    """A process and its descendants, ended together on leaving the ``with`` block."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | str,
        stop_signal: signal.Signals = signal.SIGTERM,
        grace: float = 2,
        **popen: Any,
    ) -> None:
        self._stop_signal, self._grace = stop_signal, grace
        self._watchdog: subprocess.Popen[bytes] | None = None
        program = find_program(command[0], env, cwd)
        if program is None:
            raise UserError(f"cannot run {command[0]!r}: install it, or put its folder on PATH")
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                [program, *command[1:]], env=env, cwd=cwd, start_new_session=True, **popen
            )
        except OSError as error:
            raise UserError(f"cannot run {command[0]!r}: {error.strerror}") from None
        if sys.platform != "win32":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "nox-layers", str(self.pid), stop_signal.name[3:], str(grace)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self.process.pid

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status, or ``None`` if it still runs after ``timeout`` seconds."""
        if timeout is None:
            return self.process.wait()
        # Popen.wait(timeout) polls, which adds up to 50 ms.
        waiter = threading.Thread(target=self.process.wait, daemon=True)
        waiter.start()
        waiter.join(timeout)
        return self.process.returncode

    def send(self, number: signal.Signals) -> None:
        if sys.platform == "win32":
            if number != signal.SIGINT:  # The console has already delivered Ctrl-C.
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def stop(self) -> None:
        try:
            if self.process.poll() is None:
                self.send(self._stop_signal)
                self.wait(self._grace)
        finally:
            if sys.platform != "win32":
                self.send(signal.SIGKILL)
            self.process.wait()
            if self._watchdog:
                with self._watchdog as watchdog:
                    watchdog.kill()
                self._watchdog = None

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def find_program(name: str, env: Mapping[str, str], cwd: Path | str) -> str | None:
    """Look on the child's PATH rather than ours, and in its working folder for a path."""
    return shutil.which(os.path.join(cwd, name) if os.path.dirname(name) else name, path=env.get("PATH"))
