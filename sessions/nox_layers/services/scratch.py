"""Folders for a run's short-lived files, and the sweep of those whose owner died.

An owner proves that it lives by holding a lock, which neither a reused process id nor another
process namespace can fake.
"""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from nox_layers.system.family import Family, start_time
from nox_layers.system.folders import claim, discard, private_parent
from nox_layers.system.watchdog import not_for_forks

#: Moves scratch folders. ``TMPDIR`` does not: it may be too long for a socket, and differs between runs.
VARIABLE = "NOX_LAYERS_SCRATCH"

_swept: set[Path] = set()


class Scratch:
    """A private folder with a short path. It is removed on ``close``, or else by a later run's sweep."""

    def __init__(self, label: str = "run") -> None:
        parent = private_parent(VARIABLE)
        if parent not in _swept:
            sweep()
        self._owner = os.getpid()
        while True:
            self.path = parent / f"{label}-{os.urandom(5).hex()}"
            self.path.mkdir(mode=0o700)
            # Until it is locked, a sweep may take the new folder for a dead one.
            if (lock := claim(self.path)) is not None:
                break
        self._lock: int | None = lock
        not_for_forks.add(lock)

    def note(self, family: Family) -> None:
        """Have the sweep end it, should its watchdog die with us."""
        if started := start_time(family.leader):
            (self.path / f".family-{family.leader}").write_text("\n".join([started, *family.words]), "utf-8")

    def close(self) -> None:
        if self._lock is not None and self._owner == os.getpid():
            not_for_forks.discard(self._lock)
            discard(self.path, self._lock)
            self._lock = None

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def is_live(folder: Path | str) -> bool:
    """Whether the owner of a scratch folder still runs. Label things kept elsewhere with its path."""
    if (lock := claim(Path(folder))) is None:
        return os.path.isdir(folder)
    os.close(lock)
    return False


def sweep() -> None:
    """End the processes and remove the folders of dead runs. A process's first ``Scratch`` calls this."""
    parent = private_parent(VARIABLE)
    _swept.add(parent)
    for folder in parent.iterdir():
        if re.fullmatch(r".+-[0-9a-f]{10}", folder.name) and (lock := claim(folder)) is not None:
            for note in folder.glob(".family-*"):
                with contextlib.suppress(ValueError):  # Its owner died while writing it.
                    started, *words = note.read_text(encoding="utf-8").split("\n")
                    leader = int(note.name.removeprefix(".family-"))
                    Family.parse(words)._replace(leader=leader if start_time(leader) == started else 0).end()
            discard(folder, lock)
