"""Finds the SQLite files that a project holds before a run, and keeps a layer's processes off them."""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING

from nox_layers.plugin.sqlite import guard
from nox_layers.tree import list_files

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch

_OF_TESTS = re.compile(r"(?i)(?<![a-z])((py|unit)?test(s|ing|db|data)?|fixtures?|e2e)(?![a-z])")


def guarded_places(launch: Launch) -> list[str]:
    """The project's folder, then the files that may be opened all the same."""
    others = launch.layer.other_keys.get("other-databases", [])
    return [str(launch.project.root), *(str(launch.layer.folder / path) for path in others)]


def keep_databases(launch: Launch) -> None:
    """All but those that a suite may own: the committed ones, and those that are named for tests."""
    root, *others = guarded_places(launch)
    names = {
        name
        for name in list_files(launch.project.root)
        if not (_OF_TESTS.search(name) or os.path.basename(name).startswith(guard.TOOLS))
        and guard.is_database(os.path.join(root, name))
    }
    if names:
        from nox_layers.impact import git

        with contextlib.suppress(git.GitError):
            names -= set(git.names(launch.project.root, "ls-files", "-z"))
    files = [(launch.project.root / name).resolve() for name in sorted(names)]
    if kept := [file for file in files if not any(map(file.is_relative_to, map(os.path.realpath, others)))]:
        launch.env[guard.KEPT_VARIABLE] = "\n".join(map(str, kept))
        launch.startup.append(guard.__name__)
