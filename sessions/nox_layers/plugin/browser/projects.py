"""Keeps the tests of one browser project."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

_mine: list[Path] = []
_claimed: list[Path] = []


def begin(name: str, options: dict[str, Any]) -> None:
    _mine[:], _claimed[:] = map(Path, options["paths"]), map(Path, options["claimed"])


def _depth(path: Path, claims: list[Path]) -> int:
    return max((len(claim.parts) for claim in claims if path.is_relative_to(claim)), default=0)


def _is_mine(path: Path) -> bool:
    """The deepest claim wins. A project with no paths has depth 0, and so takes what none claims."""
    depth = _depth(path, _mine)
    return depth == _depth(path, _claimed) and bool(depth) == bool(_mine)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    # Another project's file may not import without that project's variables.
    is_module = collection_path.suffix == ".py" and collection_path.name != "__init__.py"
    return True if is_module and not _is_mine(collection_path) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """For files that were named on the command line, which pytest never ignores."""
    others = {path for path in {item.path for item in items} if not _is_mine(path)}
    if others:
        config.hook.pytest_deselected(items=[item for item in items if item.path in others])
        items[:] = [item for item in items if item.path not in others]
