"""The proof that whoever listens on a port is a process, or a container, that we started."""

from __future__ import annotations

import contextlib
import os
import sys

if sys.platform == "linux":
    from nox_layers.system.family import read_proc

    def _listeners(pid: int | str, port: int) -> dict[str, str]:
        """The sockets that listen on ``port`` in the network of ``pid``, each with its address in hex."""
        rows = (
            line.split()
            for name in ("tcp", "tcp6")
            for line in read_proc(pid, f"net/{name}").decode().splitlines()
        )
        return {
            f"socket:[{row[9]}]": row[1][:-5]
            for row in rows
            if row[3] == "0A" and row[1].endswith(f":{port:04X}")
        }

    def container_listens(container: str, pid: int, port: int) -> bool:
        """On every address. It can be seen only where the engine shares our kernel and process ids."""
        is_visible = container.encode() in read_proc(pid, "cgroup")
        return is_visible and any(int(address, 16) == 0 for address in _listeners(pid, port).values())

    def listens_alone(pids: set[int], port: int) -> bool:
        """Whether ``pids`` hold every socket that listens on ``port``, and there is one."""
        listening = set(_listeners("self", port))
        held = set()
        for pid in pids:
            with contextlib.suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    with contextlib.suppress(OSError):
                        held.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
        return bool(listening) and listening <= held

else:
    from nox_layers.system.family import table

    def container_listens(container: str, pid: int, port: int) -> bool:
        return False

    def listens_alone(pids: set[int], port: int) -> bool:
        if sys.platform == "win32":
            # The word for "listening" is translated, but only a listener has no remote port.
            rows = [row for row in table("netstat", "-ano") if row[0] == "TCP" and row[2].endswith(":0")]
            owners = {int(row[-1]) for row in rows if row[1].endswith(f":{port}")}
        else:
            owners = {int(pid) for (pid,) in table("/usr/sbin/lsof", "-nPt", f"-iTCP:{port}", "-sTCP:LISTEN")}
        return bool(owners) and owners <= pids
