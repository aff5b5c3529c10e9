"""A project's files and their content hashes. It needs no git, so it sees what git ignores."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from stat import S_IXUSR

from nox_layers.system.files import write_atomically

_NOT_SOURCE = frozenset(
    [
        ".git",
        ".hg",
        ".svn",
        ".nox",
        ".tox",
        ".venv",
        ".hypothesis",
        ".idea",
        ".eggs",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
        ".import_linter_cache",
        "__pycache__",
        "node_modules",
    ]
)
# Virtualenvs, conda environments and tools' caches have any name, but hold one of these.
_NOT_SOURCE_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
#: A file this young can change again without its time stamp moving.
_SETTLING_NS = 2_000_000_000


def list_files(folder: Path) -> Iterator[str]:
    """Every file of the project under ``folder``, as a path from there with ``/``."""
    if not os.path.isdir(folder):
        return
    pending, links = [""], {os.path.realpath(folder)}
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(os.path.join(folder, prefix)))
        except OSError:
            continue
        if prefix and any(entry.name in _NOT_SOURCE_MARKS for entry in entries):
            continue
        for entry in entries:
            if entry.name in _NOT_SOURCE or entry.name.endswith(".egg-info"):
                continue
            if entry.is_file():
                yield prefix + entry.name
            elif entry.is_dir():
                if entry.is_symlink():
                    target = os.path.realpath(entry)
                    if target in links or os.path.realpath(folder).startswith(target + os.sep):
                        continue
                    links.add(target)
                pending.append(f"{prefix}{entry.name}/")


def digest(value: object) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def hash_file(path: Path | str) -> str | None:
    """Of its content, and whether it may be run. ``None`` if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20] + "x" * bool(
                os.stat(path).st_mode & S_IXUSR
            )
    except OSError:
        return None


def hash_files(folder: Path, names: Iterable[str], cache: Path) -> dict[str, str | None]:
    """Hash files under ``folder``, reading only those that moved on since ``cache`` was written."""
    known, seen = read_cache(cache), {}
    hashes: dict[str, str | None] = {}
    settled = time.time_ns() - _SETTLING_NS
    start = os.fspath(folder)
    for name in names:
        path = os.path.join(start, name)
        try:
            stat = os.stat(path)
        except OSError:
            hashes[name] = None
            continue
        # The change time moves even when a tool puts the modification time back.
        state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        old_state, _, old_hash = str(known.get(name)).rpartition(":")
        hashes[name] = old_hash if old_state == state else hash_file(path)
        if hashes[name] and stat.st_ctime_ns < settled:
            seen[name] = f"{state}:{hashes[name]}"
    if seen != known:
        write_cache(cache, seen)
    return hashes


def read_cache(path: Path) -> dict[str, object]:
    """A cache that is absent or damaged is empty."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def write_cache(path: Path, data: object) -> None:
    """A cache that cannot be written only costs time."""
    try:
        write_atomically(path, json.dumps(data).encode())
    except OSError:
        return
