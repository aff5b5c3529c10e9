"""Our own lines on the terminal. They go to standard error, as nox's do."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from nox_layers.durations import format_duration

_COLOURS = {"red": 31, "green": 32, "yellow": 33}


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str) -> str:
    wanted = (_is_terminal() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if wanted else text


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show a quiet, long step: a running clock on a terminal, a line every half minute in a log."""
    started, done, live = time.monotonic(), threading.Event(), _is_terminal()

    def line() -> str:
        return f"{doing} ({format_duration(time.monotonic() - started)})"

    def tick() -> None:
        while not done.wait(0.2 if live else 30):
            print(
                f"\r\x1b[K{line()}" if live else line(), end="" if live else "\n", file=sys.stderr, flush=True
            )

    if not live:
        say(doing)
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        if live:
            say(f"\r\x1b[K{line()}")
