"""``--unused-cassettes``: list the files that belong to no test."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from nox_layers.plugin import process
from nox_layers.plugin.isolation.cassette_paths import FOLDER, SUFFIXES, cassette_path

_claimed: set[Path] = set()
_test_files: set[Path] = set()


def pytest_itemcollected(item: pytest.Item) -> None:
    """Called before any test is deselected, so a filter makes no cassette look unused."""
    _test_files.add(item.path)
    _claimed.add(cassette_path(item))
    # pytest-recording's own names.
    for marker in (*item.iter_markers("vcr"), *item.iter_markers("default_cassette")):
        folder = item.path.parent / FOLDER / item.path.stem
        _claimed.update(folder / f"{name}{suffix}" for name in marker.args for suffix in ("", *SUFFIXES))


def pytest_collection_finish(session: pytest.Session) -> None:
    if process.name != process.MAIN:
        return
    config = session.config
    in_part = {(config.invocation_params.dir / arg.partition("::")[0]) for arg in config.args if "::" in arg}
    known = set() if config.getoption("lf", False) else _test_files - in_part
    claimed = {os.path.normpath(path) for path in _claimed}
    for folder in sorted({file.parent for file in _test_files}):
        unknown = {file for pattern in config.getini("python_files") for file in folder.glob(pattern)} - known
        for path in sorted((folder / FOLDER).rglob("*")):
            if path.suffix.lower() not in SUFFIXES or str(path) in claimed:
                continue
            # A file that was not collected may use what is in its own folder, or in no test file's.
            owner = folder / f"{path.relative_to(folder / FOLDER).parts[0]}.py"
            is_own_folder = any(owner.match(pattern) for pattern in config.getini("python_files"))
            if owner not in unknown if is_own_folder else not unknown:
                process.finding("unused-cassette", os.path.relpath(path, config.rootpath))
