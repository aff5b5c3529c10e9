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
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError
from nox_layers.system.forks import after_fork

# Standard input closes when its only writer, the owner, dies.
_WATCHDOG = """trap "" INT TERM HUP
read group || exit
read _
kill -s "$1" -- "-$group" || exit
left=$2
while [ $((left -= 1)) -ge 0 ]; do sleep 0.1; kill -s 0 -- "-$group" || exit; done
kill -s KILL -- "-$group"
"""

#: Descriptors whose closing announces our death. A fork that kept them open would hide it.
not_for_forks: set[int] = set()


def _release_in_fork() -> None:
    with open(os.devnull, "wb") as nothing:
        while not_for_forks:
            os.dup2(nothing.fileno(), not_for_forks.pop(), inheritable=False)


after_fork(_release_in_fork)


if sys.platform == "win32":

    class _Watchdog:
        """A job object, whose processes Windows ends when its last handle closes."""

        def __init__(self, stop_signal: signal.Signals, grace: float) -> None:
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

else:

    class _Watchdog:
        """A shell that ends a process group once we are gone."""

        def __init__(self, stop_signal: signal.Signals, grace: float) -> None:
            reader, self._pipe = os.pipe()
            not_for_forks.add(self._pipe)
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "nox-layers", stop_signal.name[3:], str(round(grace * 10))],
                env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
                cwd="/",
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            os.close(reader)

        def watch(self, pid: int) -> None:
            os.write(self._pipe, b"%d\n" % pid)

        def dismiss(self) -> None:
            self._shell.kill()
            self._shell.wait()
            not_for_forks.discard(self._pipe)
            os.close(self._pipe)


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
        self._owner = os.getpid()
        program = find_program(command[0], env, cwd)
        if program is None:
            raise UserError(f"cannot run {command[0]!r}: install it, or put its folder on PATH")
        # The watchdog comes first, so that the child is never without one.
        self._watchdog: _Watchdog | None = _Watchdog(stop_signal, grace)
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                [program, *command[1:]], env=env, cwd=cwd, start_new_session=True, **popen
            )
        except OSError as error:
            self._watchdog.dismiss()
            raise UserError(f"cannot run {command[0]!r}: {error.strerror}") from None
        self._watchdog.watch(self.pid)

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
        if self._watchdog is None or self._owner != os.getpid():
            return
        try:
            if self.process.poll() is None:
                self.send(self._stop_signal)
                self.wait(self._grace)
        finally:
            if sys.platform != "win32":
                self.send(signal.SIGKILL)
            self.process.wait()
            self._watchdog.dismiss()
            self._watchdog = None

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def find_program(name: str, env: Mapping[str, str], cwd: Path | str) -> str | None:
    """Look on the child's PATH rather than ours, and in its working folder for a path."""
    return shutil.which(os.path.join(cwd, name) if os.path.dirname(name) else name, path=env.get("PATH"))


def start_time(pid: int) -> str | None:
    """Tells a process from any later one with its id. ``None`` once it has ended, and on Windows."""
    if sys.platform == "linux":
        try:
            state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
        except (OSError, ValueError):
            return None
        return None if state == b"Z" else f"{boot} {int(fields[18])}"
    elif sys.platform == "win32":  # noqa: RET505 - mypy needs the chain
        return None
    else:
        asked = subprocess.run(["/bin/ps", "-o", "lstart=", "-p", str(pid)], env={}, capture_output=True)
        return asked.stdout.decode().strip() or None


def end_group(pid: int, stop_signal: signal.Signals, grace: float = 5) -> None:
    """End the process group that ``pid`` leads, though it is not our child."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, stop_signal)
            deadline = time.monotonic() + grace
            while start_time(pid) and time.monotonic() < deadline:
                time.sleep(0.01)
            os.killpg(pid, signal.SIGKILL)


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
