"""All the processes that come from one that we started.

Run as a program, this ends the family that its arguments describe.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

#: Holds a family's token, which even a descendant that has left its session inherits.
VARIABLE = "NOX_LAYERS_FAMILY"


class Family(NamedTuple):
    """The process group of ``leader``, and whoever has ``token``. Either may be left empty."""

    token: str
    stop_signal: int
    #: Seconds from one signal to the next.
    grace: float
    #: Their descendants count too. Otherwise those may be families with their own way to stop.
    is_deep: bool
    leader: int = 0

    @property
    def words(self) -> list[str]:
        return [self.token, str(int(self.stop_signal)), str(self.grace), str(int(self.is_deep))]

    @classmethod
    def parse(cls, words: Sequence[str]) -> Family:
        """From ``words``, and then the leader if it is known."""
        token, number, grace, is_deep, *leader = words
        return cls(token, int(number), float(grace), is_deep == "1", *map(int, leader))

    def members(self) -> set[int]:
        found, children = set(), dict[int, list[int]]()
        for pid, parent, group, has_token in _processes(self.token and f"{VARIABLE}={self.token}"):
            children.setdefault(parent, []).append(pid)
            if has_token or (self.leader and self.leader in (pid, group)):
                found.add(pid)
        waiting = list(found) if self.is_deep else []
        while waiting:
            descendants = children.pop(waiting.pop(), [])
            found.update(descendants)
            waiting += descendants
        return found - {os.getpid()}

    def end(self) -> None:
        """Wait for every member: a shell in front of a server ends long before the server does."""
        if sys.platform != "win32":
            left = self.members()
            # A shell's background job ignores Ctrl-C.
            also = [signal.SIGTERM] if self.stop_signal == signal.SIGINT else []
            # The second kill is for what was forked during the first.
            for number in (self.stop_signal, *also, signal.SIGKILL, signal.SIGKILL):
                started = time.monotonic()
                for pid in left:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, number)
                while left:
                    time.sleep(min(0.002 + (time.monotonic() - started) / 5, 0.1))
                    left = self.members()
                    if time.monotonic() - started >= self.grace:
                        break


def table(*command: str) -> list[list[str]]:
    """The words of each line that a command prints."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30)
    return [line.split() for line in done.stdout.splitlines() if line.strip()]


if sys.platform == "linux":

    def read_proc(pid: int | str, name: str) -> bytes:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
        return b""

    def _status(pid: int | str) -> list[bytes]:
        """The fields that follow its name; none once it has ended."""
        fields = read_proc(pid, "stat").rpartition(b")")[2].split()
        # A zombie with other threads still holds its ports.
        return [] if fields[:1] == [b"Z"] and fields[17] == b"1" else fields

    def _processes(entry: str) -> Iterator[tuple[int, int, int, bool]]:
        """Each one's id, parent and group, and whether its environment has ``entry``."""
        for name in filter(str.isdigit, os.listdir("/proc")):
            if fields := _status(name):
                has_entry = bool(entry) and f"{entry}\0".encode() in read_proc(name, "environ")
                yield int(name), int(fields[1]), int(fields[2]), has_entry

    def start_time(pid: int) -> str | None:
        """Tells a process from any later one with its id. ``None`` once it has ended, and on Windows."""
        boot = read_proc("sys", "kernel/random/boot_id").decode().strip()
        return f"{boot} {int(fields[19])}" if (fields := _status(pid)) else None

else:

    def _processes(entry: str) -> Iterator[tuple[int, int, int, bool]]:
        if sys.platform == "win32":
            query = 'Get-CimInstance Win32_Process | % { "$($_.ProcessId) $($_.ParentProcessId) 0 R" }'
            rows = table("powershell", "-NoProfile", "-Command", query)
        else:
            rows = table("/bin/ps", "-axEww", "-o", "pid=,ppid=,pgid=,state=,command=")
        for pid, parent, group, state, *words in rows:
            if state[0] != "Z":
                yield int(pid), int(parent), int(group), entry in words

    def start_time(pid: int) -> str | None:
        if sys.platform == "win32":
            return None
        asked = subprocess.run(["/bin/ps", "-o", "lstart=", "-p", str(pid)], env={}, capture_output=True)
        return asked.stdout.decode().strip() or None


if __name__ == "__main__":
    Family.parse(sys.argv[1:]).end()
