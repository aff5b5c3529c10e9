"""Private folders, and the lock that shows that their owner lives."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
from pathlib import Path

from nox_layers.errors import UserError


def private_parent(variable: str) -> Path:
    """This user's folder for short-lived files, with a short path. ``variable`` moves it."""
    if sys.platform == "win32":
        base = os.environ.get(variable) or os.path.join(os.environ["LOCALAPPDATA"], "Temp")
        parent = Path(base, "nox-layers")
        parent.mkdir(parents=True, exist_ok=True)
    else:
        parent = Path(os.environ.get(variable) or "/tmp", f"nox-layers-{os.geteuid()}").absolute()
        remedy = f"set {variable} to another folder with a short path"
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


def claim(folder: Path) -> int | None:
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


def discard(folder: Path, lock: int) -> None:
    """Remove a folder that was claimed."""
    remove(folder)
    os.close(lock)
    if sys.platform == "win32":
        remove(folder)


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
