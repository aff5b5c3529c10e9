"""A process that cleans up after us if we die, even by ``kill -9``."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from nox_layers.system.forks import after_fork

# Standard input closes when its only writer, the owner, dies. If that was before it told of its
# child, the child may still be on its way.
_SHELL = """trap "" INT TERM HUP
if read group; then read _; else sleep 0.5; fi
"$@" $group
[ "$group" ] && kill -s KILL -- "-$group"
"""
_PYTHON = "import subprocess, sys; sys.stdin.read(); subprocess.run(sys.argv[1:])"

#: Descriptors whose closing announces our death. A fork that kept them open would hide it.
not_for_forks: set[int] = set()


def _release_in_fork() -> None:
    with open(os.devnull, "wb") as nothing:
        while not_for_forks:
            os.dup2(nothing.fileno(), not_for_forks.pop(), inheritable=False)


after_fork(_release_in_fork)


class Watchdog:
    """Runs one of our modules as a program once we are gone, unless it is dismissed first."""

    def __init__(self, module: str, *args: str) -> None:
        reader, self._pipe = os.pipe()
        not_for_forks.add(self._pipe)
        if sys.platform == "win32":
            waiter = [sys.executable, "-c", _PYTHON]
        else:
            waiter = ["/bin/sh", "-c", _SHELL, "nox-layers"]
        # Few variables: the layer's own would put it under the guard, the tracer and coverage.
        env = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        env["PATH"] = os.pathsep.join([os.defpath, os.environ.get("PATH", "")])
        self._process = subprocess.Popen(
            [*waiter, sys.executable, "-m", module, *args],
            env=env | {"PYTHONPATH": str(Path(__file__).parents[2])},
            cwd=os.sep,
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reader)

    def watch(self, pid: int) -> None:
        """Add a child's id to the program's arguments. What the program leaves of its group is killed."""
        os.write(self._pipe, b"%d\n" % pid)

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()
        not_for_forks.discard(self._pipe)
        os.close(self._pipe)
