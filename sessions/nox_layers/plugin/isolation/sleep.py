"""``instant-sleep``: ``time.sleep`` returns at once in the thread that runs the test."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

import pytest

# These sleep to wait for another process, which would only spin, and race the fake clock ahead.
_REAL_WAITERS = {
    "subprocess",
    "multiprocessing",
    "psutil",
    "filelock",
    "execnet",
    "xdist",
    "_pytest",
    "nox_layers",
}


class _Sleep:
    """An object, as a function would turn into a method where a class keeps ``sleep = time.sleep``."""

    def __init__(self) -> None:
        self._real = time.sleep
        #: The process and thread whose sleeps are skipped.
        self.owner: tuple[int, int] | None = None
        #: Told of each skipped sleep.
        self.on_skip: Callable[[float], object] | None = None
        functools.update_wrapper(self, self._real)

    def __call__(self, seconds: float, /) -> None:
        caller = sys._getframe().f_back
        waiter = caller and caller.f_globals.get("__name__", "").partition(".")[0] in _REAL_WAITERS
        if self.owner != (os.getpid(), threading.get_ident()) or waiter or not seconds > 0:
            return self._real(seconds)
        if self.on_skip:
            self.on_skip(seconds)
        return self._real(0)

    def __reduce__(self) -> str:
        return "sleep"


sleep = _Sleep()


def begin(name: str, options: dict[str, Any]) -> None:
    # Before any project import, so that `from time import sleep` gets it too.
    time.sleep = sleep  # type: ignore[assignment]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    sleep.owner = None if item.get_closest_marker("network") else (os.getpid(), threading.get_ident())
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Generator[None, None, None]:
    # A fixture that outlives the test is usually waiting for a real server.
    owner = sleep.owner
    if fixturedef.scope != "function":
        sleep.owner = None
    yield
    sleep.owner = owner


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown() -> None:
    sleep.owner = None
