"""A server's processes, and the proof that whoever listens on a port is one of them."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

#: Set for a server, and inherited even by a descendant that has left its session.
FAMILY_VARIABLE = "NOX_LAYERS_SERVER"


def family(leader: int, token: str) -> set[int]:
    """The live processes that come from ``leader``, which was given ``token`` in its environment."""
    found, children = set(), dict[int, list[int]]()
    for pid, parent, group in _processes():
        children.setdefault(parent, []).append(pid)
        if leader in (pid, group) or _carries(pid, token):
            found.add(pid)
    waiting = list(found)
    while waiting:
        descendants = children.pop(waiting.pop(), [])
        found.update(descendants)
        waiting += descendants
    return found


def _output(*command: str) -> list[list[str]]:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30)
    return [line.split() for line in done.stdout.splitlines() if line.strip()]


if sys.platform == "linux":

    def _processes() -> Iterator[tuple[int, int, int]]:
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
                state, parent, group = file.read().rpartition(b")")[2].split()[:3]
                if state != b"Z":
                    yield int(name), int(parent), int(group)

    def _carries(pid: int, token: str) -> bool:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            return f"{FAMILY_VARIABLE}={token}\0".encode() in file.read()
        return False

    def listens_alone(pids: set[int], port: int) -> bool:
        """Whether ``pids`` hold every socket that listens on ``port``, and there is one."""
        listening = set()
        for table in Path("/proc/net").glob("tcp*"):
            for line in table.read_text(encoding="ascii").splitlines()[1:]:
                _, address, _, state, *_, inode = line.split()[:10]
                if state == "0A" and address.endswith(f":{port:04X}"):
                    listening.add(f"socket:[{inode}]")
        held = set()
        for pid in pids:
            with contextlib.suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    with contextlib.suppress(OSError):
                        held.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
        return bool(listening) and listening <= held

else:

    def _processes() -> Iterator[tuple[int, int, int]]:
        if sys.platform == "win32":
            query = 'Get-CimInstance Win32_Process | % { "$($_.ProcessId) $($_.ParentProcessId) 0 R" }'
            rows = _output("powershell", "-NoProfile", "-Command", query)
        else:
            rows = _output("/bin/ps", "-axo", "pid=,ppid=,pgid=,state=")
        return ((int(pid), int(parent), int(group)) for pid, parent, group, state in rows if state[0] != "Z")

    def _carries(pid: int, token: str) -> bool:
        return False

    def listens_alone(pids: set[int], port: int) -> bool:
        if sys.platform == "win32":
            # The word for "listening" is translated, but only a listener has no remote port.
            rows = [row for row in _output("netstat", "-ano") if row[0] == "TCP" and row[2].endswith(":0")]
            owners = {int(row[-1]) for row in rows if row[1].endswith(f":{port}")}
        else:
            owners = {
                int(pid) for (pid,) in _output("/usr/sbin/lsof", "-nPt", f"-iTCP:{port}", "-sTCP:LISTEN")
            }
        return bool(owners) and owners <= pids
