"""Child processes that end when we do, even by ``kill -9``. Standard library only."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError
from nox_layers.system import family
from nox_layers.system.signals import KILL
from nox_layers.system.watchdog import Watchdog

if sys.platform == "win32":

    class _Job:
        """In a watchdog's place: Windows ends a job's processes when its last handle closes."""

        def __init__(self) -> None:
            import ctypes

            self._handle, self._kernel = ctypes.c_void_p, ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = self._kernel.OpenProcess.restype = self._handle
            self._job = self._handle(self._kernel.CreateJobObjectW(None, None))
            # JOBOBJECT_EXTENDED_LIMIT_INFORMATION (class 9), with LimitFlags = KILL_ON_JOB_CLOSE.
            limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))(0, 0, 0, 0, 0x2000)
            self._kernel.SetInformationJobObject(self._job, 9, limits, ctypes.sizeof(limits))

        def watch(self, pid: int) -> None:
            set_quota_and_terminate = 0x0101
            process = self._handle(self._kernel.OpenProcess(set_quota_and_terminate, False, pid))
            self._kernel.AssignProcessToJobObject(self._job, process)
            self._kernel.CloseHandle(process)

        def dismiss(self) -> None:
            self._kernel.CloseHandle(self._job)


class Child:
    """A process and its family, ended together on leaving the ``with`` block.

    ``may_daemonize`` is for a user's server, which we follow however it detaches itself.
    ``keeps_daemons`` is for a tool whose helpers, such as a compiler's cache, serve later runs.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | str,
        stop_signal: signal.Signals = signal.SIGTERM,
        grace: float = 2,
        may_daemonize: bool = False,
        keeps_daemons: bool = False,
        **popen: Any,
    ) -> None:
        self._owner, self._has_stopped = os.getpid(), False
        program = find_program(command[0], env, cwd)
        if program is None and (first := command[0].split()[:1]) and find_program(first[0], env, cwd):
            split = ", ".join(f'"{word}"' for word in command[0].split())
            raise UserError(f"cannot run {command[0]!r}: a command is a list of words, so write [{split}]")
        if program is None:
            raise UserError(f"cannot run {command[0]!r}: install it, or put its folder on PATH")
        words = [program, *command[1:]]
        if may_daemonize and sys.platform == "linux":
            words = [sys.executable, "-m", "nox_layers.system.adopter", *words]
        planned = family.Family(os.urandom(8).hex(), stop_signal, grace, may_daemonize)
        # The watchdog comes first, and can find the child by its token before it is told its id.
        if sys.platform == "win32":
            self._watchdog = _Job()
        else:
            self._watchdog = Watchdog(family.__name__, *planned.words)
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                words, env={**env, family.VARIABLE: planned.token}, cwd=cwd, start_new_session=True, **popen
            )
        except OSError as error:
            self._watchdog.dismiss()
            raise UserError(f"cannot run {command[0]!r}: {error.strerror}") from None
        self._watchdog.watch(self.pid)
        self.family = planned._replace(leader=self.pid, token="" if keeps_daemons else planned.token)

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
        if self._has_stopped or self._owner != os.getpid():
            return
        try:
            if sys.platform != "win32":
                self.family.end()
            elif self.family.stop_signal == signal.SIGINT:
                self.wait(self.family.grace)
        finally:
            # A group keeps its id while it has members. Windows may reuse that of a process at once.
            if sys.platform != "win32" or self.process.poll() is None:
                self.send(KILL)
            self.process.wait()
        # If the ending was interrupted, the watchdog stays to finish it.
        self._watchdog.dismiss()
        self._has_stopped = True

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def find_program(name: str, env: Mapping[str, str], cwd: Path | str) -> str | None:
    """Look on the child's PATH rather than ours, and in its working folder for a path."""
    return shutil.which(os.path.join(cwd, name) if os.path.dirname(name) else name, path=env.get("PATH"))


def is_alive(pid: int) -> bool:
    """On Windows every process may be: the signal that asks would end it."""
    if sys.platform != "win32":
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True


def unprivileged_user(server: str) -> dict[str, Any]:
    """``Popen``'s arguments for a server that refuses root. Not its usual user, who owns the real data."""
    if sys.platform != "win32" and os.geteuid() == 0:
        import pwd

        try:
            user = pwd.getpwnam("nobody")
        except KeyError:
            raise UserError(
                f"{server} refuses to run as root, and there is no user nobody: add one"
            ) from None
        return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    return {}


def command_line(words: Sequence[str]) -> str:
    """As the user would type it."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def favour_throughput() -> None:
    """From now on we, and what we start, do not interrupt a running thread whenever we wake."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes have no such policy.
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
