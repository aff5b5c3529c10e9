"""Runs a command on Linux, and stays the ancestor of whatever that starts.

A daemon leaves its parent and its session, and often overwrites its environment with a title.
Nothing else would show that it is ours.
"""

import contextlib
import os
import signal
import subprocess
import sys

_SET_CHILD_SUBREAPER = 36

if __name__ == "__main__" and sys.platform == "linux":
    import ctypes

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signals: list[int] = []
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, frame: signals.append(number))
    try:
        command = subprocess.Popen(sys.argv[1:])
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[1]!r}: {error.strerror}")
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command.pid:
                command.returncode = os.waitstatus_to_exitcode(status)
                # A command that succeeds has put its server in the background. One that fails is over.
                if status and not signals:
                    from nox_layers.system.family import Family

                    Family("", signal.SIGTERM, 2, True, os.getpid()).end()
    sys.exit(command.returncode if command.returncode >= 0 else 128 - command.returncode)
