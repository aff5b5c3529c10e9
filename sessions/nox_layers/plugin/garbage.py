"""Keeps the garbage collector away from what imports and collection build, nearly all of which lives on."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from sys import _getframe  # Bound now, because tests remove it.
from typing import Any

# High rather than off, so that memory stays bounded and ``gc.isenabled()`` is as usual.
_RARELY = 2_000_000
_usual = gc.get_threshold()[0]


def pause() -> None:
    gc.set_threshold(_RARELY)
    for name in ("collect", "get_objects", "get_referrers"):
        setattr(gc, name, _thawing(getattr(gc, name)))


def resume() -> None:
    """Freeze what there is: no collection visits it again, and forks go on sharing its pages."""
    if gc.get_threshold()[0] == _RARELY:
        gc.freeze()
        gc.set_threshold(_usual)


def _thawing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A test that asks the collector must get the answer that it would under plain pytest."""

    @functools.wraps(function)
    def thawed(*args: Any, **kwargs: Any) -> Any:
        if not _getframe(1).f_globals.get("__name__", "").startswith("_pytest."):
            gc.unfreeze()
        found = function(*args, **kwargs)
        return [each for each in found if each is not args] if args and isinstance(found, list) else found

    return thawed
