"""What a process holds that a fork would share or lose. Read from /proc, so empty beyond Linux."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from nox_layers.system.forks import access_mode, fork


class OpenFile(NamedTuple):
    fd: int
    identity: tuple[int, int]
    kind: int
    #: ``os.O_RDONLY``, ``os.O_WRONLY`` or ``os.O_RDWR``.
    access: int
    name: str


def _numbers(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder)]
    except OSError:
        return []


def _open_files() -> list[OpenFile]:
    files: list[OpenFile] = []
    for fd in _numbers("/proc/self/fd"):
        try:
            status, name = os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
        except OSError:  # The listing's own descriptor.
            continue
        identity = (status.st_dev, status.st_ino)
        files.append(OpenFile(fd, identity, stat.S_IFMT(status.st_mode), access_mode(fd), name))
    return files


def _threads() -> set[int]:
    return set(_numbers("/proc/self/task"))


def _children() -> set[str]:
    with contextlib.suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb") as file:
        return set(file.read().decode().split())
    return set()


class _Held(NamedTuple):
    files: set[Any]
    threads: set[Any]
    children: set[Any]


def _now() -> _Held:
    return _Held({file.identity for file in _open_files()}, _threads(), _children())


_before = _Held(set(), set(), set())


def remember() -> None:
    """What the process holds now is ours, and made to be forked. A fork keeps its parent's answer."""
    if not _before.threads:
        for known, found in zip(_before, _now(), strict=True):
            known.update(found)


@contextlib.contextmanager
def excused() -> Iterator[None]:
    """What the block opens or starts is ours too."""
    earlier = _now()
    yield
    for known, old, new in zip(_before, earlier, _now(), strict=True):
        known.update(new - old)


def _new_files() -> list[OpenFile]:
    return [
        file for file in _open_files() if file.identity not in _before.files and file.kind != stat.S_IFCHR
    ]


def may_have_unwritten_data(outside: str) -> bool:
    written = (file for file in _new_files() if file.kind == stat.S_IFREG and file.access != os.O_RDONLY)
    return not _before.threads or any(not file.name.startswith(outside) for file in written)


def obstacle(harmless_files: Collection[int], harmless_threads: Collection[int | None]) -> str | None:
    """Why a fork would be unsafe."""
    if not _before.threads:
        return "/proc is not there to show whether a fork is safe"
    known = {*_before.threads, *harmless_threads}
    if threads := _threads() - known:
        if named := [thread.name for thread in threading.enumerate() if thread.native_id in threads]:
            return f"collection left a thread running ({named[0]})"
        if _threads_after_a_fork() - known:
            return "collection left a native thread running"
    files = _new_files()
    ours = {file.identity for file in files if file.fd in harmless_files}
    for file in files:
        if file.identity in ours:
            continue
        if file.kind == stat.S_IFSOCK:
            return "collection left a socket open"
        # A log is only written and data only read; a database is both.
        if file.kind not in (stat.S_IFREG, stat.S_IFDIR) or file.access == os.O_RDWR:
            return f"collection left {file.name} open"
    if _children() - _before.children:
        return "collection left a process running"
    return None


def _threads_after_a_fork() -> set[int]:
    """A pool that is made for forking, such as numpy's, ends its threads just before one."""
    if (pid := fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return _threads()


def unshare_positions() -> None:
    """In a fork, give each file that is open for reading a position of its own."""
    for file in _new_files():
        if file.kind == stat.S_IFREG and file.access == os.O_RDONLY:
            with contextlib.suppress(OSError), open(f"/proc/self/fd/{file.fd}", "rb", buffering=0) as own:
                own.seek(os.lseek(file.fd, 0, os.SEEK_CUR))
                os.dup2(own.fileno(), file.fd, inheritable=os.get_inheritable(file.fd))
