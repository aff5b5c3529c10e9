"""Maps a measured file back to the project: from a wheel, another checkout, or another platform."""

from __future__ import annotations

import filecmp
import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from nox_layers.tree import list_files

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")


class ProjectFiles:
    def __init__(self, root: Path) -> None:
        self._root = root

    def map(self, measured: Iterable[str], checkout: str | None = None) -> dict[str, Path]:
        """The project's file for each of one data file's paths that has one. They were under ``checkout``."""
        paths = {path: path.replace("\\", "/") for path in measured}
        ours = [path for path in paths.values() if not _INSTALLED.match(path)]
        prefix = (checkout.replace("\\", "/").rstrip("/") + "/") if checkout else self._guess_checkout(ours)
        found = {}
        for original, path in paths.items():
            if installed := _INSTALLED.match(path):
                file = self._source_of(path[installed.end() :], original)
            elif path.lower().startswith(prefix.lower()) and not path[len(prefix) :].startswith(".nox/"):
                file = self._root / path[len(prefix) :]
            else:
                file = None
            if file and self._root in file.parents and file.is_file():
                found[original] = file
        return found

    def _guess_checkout(self, paths: list[str]) -> str:
        """The folder from which most of ``paths`` are files of the project."""
        votes: dict[str, int] = {}
        for path in paths:
            starts = [0, *(slash.end() for slash in re.finditer("/", path))]
            for start in starts:
                if not os.path.isabs(path[start:]) and os.path.isfile(self._root / path[start:]):
                    votes[path[:start]] = votes.get(path[:start], 0) + 1
        return max(
            votes, key=lambda prefix: (votes[prefix], -len(prefix)), default=f"{self._root.as_posix()}/"
        )

    def _source_of(self, module: str, installed: str) -> Path | None:
        """The file that a wheel's ``module``, such as shop/cart.py, was built from."""
        parts = PurePosixPath(module).parts
        files = [file for file in self._by_name.get(parts[-1], []) if file.parts[-len(parts) :] == parts]
        if len(files) > 1 and os.path.isfile(installed):
            files = [file for file in files if filecmp.cmp(file, installed, shallow=False)] or files
        # One that is a part of some other package, such as tests/shop/__init__.py, comes last.
        return min(files, key=lambda file: self._rank(file.parents[len(parts) - 1]), default=None)

    def _rank(self, folder: Path) -> tuple[bool, bool, int]:
        return (folder / "__init__.py").exists(), folder.name != "src", len(folder.parts)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for name in sorted(list_files(self._root)):
            if name.endswith(".py") and not name.startswith(("build/", "dist/")):
                files.setdefault(name.rpartition("/")[2], []).append(self._root / name)
        return files
