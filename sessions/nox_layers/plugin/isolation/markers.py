"""Whether a suite uses a marker at all."""

from __future__ import annotations

import pytest


def any_marked(items: list[pytest.Item], name: str) -> bool:
    """Looks at each class and module once, where ``get_closest_marker`` would for every test."""
    parents = {item.parent for item in items}
    return any(mark.name == name for item in items for mark in item.own_markers) or any(
        parent.get_closest_marker(name) for parent in parents if parent
    )
