"""Terminals and pipes."""

from __future__ import annotations

import os
import select
import sys

#: Where there is none, a child's output passes through a pipe, and it must be told to use colours.
HAS_PSEUDO_TERMINALS = sys.platform != "win32"


def channel(target: int) -> tuple[int, int]:
    """Its reading and writing ends. It is a terminal if ``target`` is."""
    if sys.platform != "win32" and os.isatty(target):
        import termios

        reader, writer = os.openpty()
        termios.tcsetwinsize(writer, termios.tcgetwinsize(target))
        modes = termios.tcgetattr(writer)
        modes[1] &= ~termios.OPOST  # The real terminal adds the carriage returns.
        termios.tcsetattr(writer, termios.TCSANOW, modes)
        return reader, writer
    return os.pipe()


def may_read(reader: int, timeout: float) -> bool:
    """Windows cannot wait on a pipe, so there the read itself waits."""
    return sys.platform == "win32" or bool(select.select([reader], [], [], timeout)[0])


def write_all(target: int, data: bytes) -> None:
    """``target`` is 1 or 2."""
    if sys.platform == "win32":  # The console takes text, not bytes.
        stream = (sys.stdout if target == 1 else sys.stderr).buffer
        stream.write(data)
        stream.flush()
        return
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])


def write_utf8() -> None:
    """nox reads our pipes as UTF-8. PYTHONIOENCODING would also change the tests' own children."""
    if sys.platform == "win32":
        for stream in (sys.stdout, sys.stderr):
            getattr(stream, "reconfigure")(encoding="utf-8", errors="backslashreplace")  # noqa: B009
