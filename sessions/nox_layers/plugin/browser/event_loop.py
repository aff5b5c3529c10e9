"""Lets asyncio tests share a worker with browser tests.

Playwright's sync API marks its loop as running from its first call until it stops, at the end of the
session. ``asyncio.run`` and pytest-asyncio refuse to start meanwhile.
"""

from __future__ import annotations

import asyncio
from typing import Any

import greenlet

#: The greenlet that runs each live Playwright's loop.
dispatchers: dict[asyncio.AbstractEventLoop, object] = {}
_set_aside: tuple[asyncio.AbstractEventLoop, Any] | None = None


def release() -> None:
    """Unmark the loop until ``restore``, or until its Playwright is next called."""
    global _set_aside
    if (loop := asyncio._get_running_loop()) in dispatchers and _set_aside is None:
        asyncio._set_running_loop(None)
        _set_aside = loop, greenlet.settrace(_on_switch)


def restore() -> None:
    global _set_aside
    if _set_aside:
        (loop, trace), _set_aside = _set_aside, None
        greenlet.settrace(trace)
        asyncio._set_running_loop(loop)


def _on_switch(event: str, greenlets: tuple[object, object]) -> None:
    if _set_aside and greenlets[1] is dispatchers.get(_set_aside[0]):
        restore()
