"""Which paths can be a test's inputs, and what we remember of one that was only looked at."""

from __future__ import annotations

import os
import stat
import sys

from nox_layers import system

# Taken before the probes replace it.
real_stat = os.stat

#: Written by every run, and never a reason for another.
BY_PRODUCTS = frozenset(
    {
        ".nox",
        "__pycache__",
        ".pytest_cache",
        ".hypothesis",
        ".mypy_cache",
        ".ruff_cache",
        ".coverage",
        ".DS_Store",
    }
)
#: The digest of an input that only nox's process can judge, such as a variable.
TO_FILL = "*"
#: The digest of a file that changed during the run, so that we cannot tell which version was used.
UNSETTLED = "?"
#: A program that we cannot see into, but that has no use for test files.
BROWSER = "a browser"
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_TRACING = os.path.dirname(os.path.abspath(__file__))
_OURS = os.path.dirname(os.path.dirname(_TRACING))


class Places:
    def __init__(self, root: str, logs: str) -> None:
        self.root = root
        self._inside = os.path.join(root, "")
        # What is installed has a fingerprint of its own.
        foreign = {sys.prefix, sys.base_prefix, sys.exec_prefix, os.path.dirname(os.__file__), _TRACING}
        foreign |= {"/proc", "/sys", "/dev", logs}
        if not os.path.realpath(_OURS).startswith(self._inside):
            foreign |= {_OURS, os.path.realpath(_OURS)}
        folders = [os.path.join(folder, "") for folder in foreign]
        self._foreign = tuple(folder for folder in folders if not self._inside.startswith(folder))

    def name(self, path: str) -> str | None:
        """From the root with ``/``, or absolute if outside it. ``None`` if it cannot be an input."""
        path = os.path.abspath(path)
        if path == self.root:
            return "."
        if (path + os.sep).startswith(self._foreign):
            return None
        parts = path.removeprefix(self._inside).split(os.sep)
        if not BY_PRODUCTS.isdisjoint(parts) or not _INSTALLED.isdisjoint(parts):
            return None
        return None if parts[-1].startswith(".coverage.") else "/".join(parts)


def is_test_file(path: str) -> bool:
    """By its name alone."""
    return path.endswith("_test.py") or (path.endswith(".py") and os.path.basename(path).startswith("test_"))


def presence(path: str) -> str:
    """What ``stat`` tells. Python files get no size: every ``Path(__file__).resolve()`` looks at one."""
    try:
        found = real_stat(path)
    except (OSError, ValueError):
        return ""
    if stat.S_ISDIR(found.st_mode):
        return "folder"
    return f"file {found.st_mode & 0o700:o} {'' if path.endswith('.py') else found.st_size}"


def changed_since(path: str, moment: int) -> bool:
    """``moment`` is a time stamp of the file system, whose clock lags ours. A missing path has changed."""
    try:
        found = real_stat(path)
    except OSError:
        return True
    return int(getattr(found, system.CHANGE_TIME)) >= moment


def entries(path: str) -> list[str]:
    try:
        names = os.listdir(path)
    except (OSError, ValueError):
        return []
    return sorted(name for name in names if name not in BY_PRODUCTS and not name.startswith(".coverage."))


def listing(path: str) -> str:
    from hashlib import blake2b

    return blake2b(os.fsencode("/".join(entries(path))), digest_size=8).hexdigest()


def collectable(path: str) -> str:
    """The entries of a folder in which pytest could find tests, less editors' droppings."""
    return "/".join(name for name in entries(path) if name[0] not in ".#" and name[-1] != "~")


class Importable:
    """What importing a path with no suffix would find. Each folder is listed once."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[set[str], set[str]]] = {}

    def __call__(self, path: str) -> str:
        folder, name = os.path.split(path)
        if folder not in self._folders:
            names = set(entries(folder))
            files = (each for each in names if each.endswith((".py", ".pyc", ".so", ".pyd")))
            self._folders[folder] = names, {file.partition(".")[0] for file in files}
        names, modules = self._folders[folder]
        if name in modules or (name in names and presence(os.path.join(path, "__init__.py"))):
            return "module"
        return "folder" if name in names else ""
