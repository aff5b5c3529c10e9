"""The signals that only some systems have."""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType

if sys.platform == "win32":
    KILL = QUIT = signal.SIGTERM
else:
    KILL, QUIT = signal.SIGKILL, signal.SIGQUIT


def requests_to_end() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        numbers.append(signal.SIGHUP)
    return numbers


@contextlib.contextmanager
def alarm(seconds: float, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """The project's own alarm, such as pytest-timeout's, is left alone."""
    if sys.platform != "win32" and not signal.getitimer(signal.ITIMER_REAL)[0]:
        previous = signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
        if signal.getsignal(signal.SIGALRM) == handler:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous or signal.SIG_DFL)
    else:
        yield
