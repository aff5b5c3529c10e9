"""The pytest plugin that leaves tests out, for ``changed`` and ``group``.

Its options, all with paths from the project's root:

``only``    the files to collect, or ``None`` for any
``skip``    files not to collect
``passed``  for each file, the tests not to run
"""

from __future__ import annotations

import functools
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from nox_layers.plugin import process

#: The layer's tests by file, whether left out or not, and which of them must always run.
collected: dict[str, Any] = {"tests": {}, "always": [], "left": 0}

_NAME = pytest.StashKey[str]()
_only: set[str] | None = None
_skip: set[str] = set()


def begin(name: str, options: dict[str, Any]) -> None:
    global _only, _skip
    _skip = set(options.get("skip", ()))
    if options.get("only") is not None:
        _only = {each.as_posix() for file in options["only"] for each in (Path(file), *Path(file).parents)}


@functools.cache
def file_name(path: Path) -> str:
    root = os.path.join(process.settings.root if process.settings else "", "")
    return str(path).removeprefix(root).replace(os.sep, "/")


def test_name(item: pytest.Item) -> str:
    """Its id within its file, as it was before xdist added a group's name."""
    return item.stash.get(_NAME, item.nodeid).partition("::")[2]


def pytest_itemcollected(item: pytest.Item) -> None:
    item.stash[_NAME] = item.nodeid


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    name = file_name(collection_path)
    if collection_path.name == "__init__.py":  # pytest 7 would drop the whole package.
        return None
    if name in _skip:
        return True
    return True if _only is not None and name not in _only and not os.path.isabs(name) else None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    """After every other filter, so that ``items`` are the layer's tests."""
    yield
    passed = {file: set(tests) for file, tests in process.options(__name__).get("passed", {}).items()}
    kept: list[pytest.Item] = []
    left: list[pytest.Item] = []
    for item in items:
        file, test = file_name(item.path), test_name(item)
        if _only is not None and file not in _only:
            left.append(item)
            continue
        collected["tests"].setdefault(file, []).append(test)
        if always := item.get_closest_marker("always_run"):
            collected["always"].append([file, test])
        has_passed = file in _skip or test in passed.get(file, ())
        (left if has_passed and not always else kept).append(item)
    collected["left"] = len(left)
    if left:
        items[:] = kept
        config.hook.pytest_deselected(items=left)
    # Part of a suite cannot reach a floor that is meant for the whole.
    if (left or _skip or _only is not None) and (coverage := config.pluginmanager.get_plugin("_cov")):
        coverage.options.cov_fail_under = 0
