"""Folders for a run's short-lived files, and the sweep of those whose owner died.

An owner proves that it lives by holding a lock, which neither a reused process id nor another
process namespace can fake.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import stat
import sys
from pathlib import Path

from nox_layers.errors import UserError
from nox_layers.processes import end_group, not_for_forks, start_time

#: Moves scratch folders. ``TMPDIR`` does not: it may be too long for a socket, and differs between runs.
VARIABLE = "NOX_LAYERS_SCRATCH"

_swept: set[Path] = set()


class Scratch:
    """A private folder with a short path. It is removed on ``close``, or else by a later run's sweep."""

    def __init__(self, label: str = "run") -> None:
        parent = _parent()
        if parent not in _swept:
            sweep()
        self._owner = os.getpid()
        while True:
            self.path = parent / f"{label}-{os.urandom(5).hex()}"
            self.path.mkdir(mode=0o700)
            # Until it is locked, a sweep may take the new folder for a dead one.
            if (lock := _claim(self.path)) is not None:
                break
        self._lock: int | None = lock
        not_for_forks.add(lock)

    def note(self, pid: int, stop_signal: signal.Signals) -> None:
        """Have the sweep end this process group, should its watchdog die with us."""
        if started := start_time(pid):
            (self.path / f".process-{pid}-{stop_signal.name}").write_text(started, encoding="utf-8")

    def close(self) -> None:
        if self._lock is not None and self._owner == os.getpid():
            not_for_forks.discard(self._lock)
            _discard(self.path, self._lock)
            self._lock = None

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def is_live(folder: Path | str) -> bool:
    """Whether the owner of a scratch folder still runs. Label things kept elsewhere with its path."""
    if (lock := _claim(Path(folder))) is None:
        return os.path.isdir(folder)
    os.close(lock)
    return False


def sweep() -> None:
    """End the processes and remove the folders of dead runs. A process's first ``Scratch`` calls this."""
    parent = _parent()
    _swept.add(parent)
    for folder in parent.iterdir():
        if re.fullmatch(r".+-[0-9a-f]{10}", folder.name) and (lock := _claim(folder)) is not None:
            for note in folder.glob(".process-*"):
                _, pid, name = note.name.split("-")
                if start_time(int(pid)) == note.read_text(encoding="utf-8"):
                    end_group(int(pid), signal.Signals[name])
            _discard(folder, lock)


def remove(folder: Path) -> None:
    """Remove a tree, with whatever a test made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with contextlib.suppress(OSError):
            folder.chmod(0o700)
            for parent, folders, files in os.walk(folder):
                # Elsewhere a file's own mode is no obstacle, and it may be a hard link to the user's file.
                for name in folders + files if sys.platform == "win32" else folders:
                    if not os.path.islink(path := os.path.join(parent, name)):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _parent() -> Path:
    if sys.platform == "win32":
        base = os.environ.get(VARIABLE) or os.path.join(os.environ["LOCALAPPDATA"], "Temp")
        parent = Path(base, "nox-layers")
        parent.mkdir(parents=True, exist_ok=True)
    else:
        parent = Path(os.environ.get(VARIABLE) or "/tmp", f"nox-layers-{os.geteuid()}").absolute()
        remedy = f"set {VARIABLE} to another folder with a short path"
        try:
            parent.mkdir(mode=0o711, parents=True, exist_ok=True)
            found = parent.lstat()
        except OSError as error:
            raise UserError(f"cannot create {parent}: {error.strerror}; {remedy}") from None
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
            raise UserError(f"{parent} is a link or belongs to another user: remove it, or {remedy}")
        # Under root, a server runs as another user, who must get through to its own folder.
        if stat.S_IMODE(found.st_mode) != 0o711:
            parent.chmod(0o711)
    return parent


def _claim(folder: Path) -> int | None:
    """A descriptor that locks the folder, or ``None`` if it is taken or gone."""
    try:
        if sys.platform == "win32":
            # Windows deletes such a file as its last handle closes.
            return os.open(folder / ".owner", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if folder.exists():
                return lock
        os.close(lock)
    return None


def _discard(folder: Path, lock: int) -> None:
    remove(folder)
    os.close(lock)
    if sys.platform == "win32":
        remove(folder)
