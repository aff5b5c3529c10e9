"""Copies of this process. Callers check ``FORKS_SAFELY`` before they make one."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator

from nox_layers.system import FORKS_SAFELY

if sys.platform == "win32":
    NO_HANG = 0
else:
    NO_HANG = os.WNOHANG


def after_fork(callback: Callable[[], object]) -> None:
    """Call it in each fork of this process, whoever makes that."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=callback)


def fork() -> int:
    if sys.platform == "win32":
        raise NotImplementedError
    # Python warns of any thread, also of ours and of those that we have found to be safe.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


@contextlib.contextmanager
def meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Do ``work`` in a fork, where that is safe. If the fork fails, do it here to raise its error."""
    if FORKS_SAFELY and not (child := fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    yield
    if not FORKS_SAFELY or os.waitpid(child, 0)[1]:
        work()


def access_mode(fd: int) -> int:
    """``os.O_RDONLY``, ``os.O_WRONLY`` or ``os.O_RDWR``."""
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    return fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE
