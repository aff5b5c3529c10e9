"""Lets one coroutine serve Playwright's sync API and its async one.

It passes each call through ``done``. Under the sync API it is then never suspended.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Coroutine
from typing import Any


def is_async(owner: object) -> bool:
    return type(owner).__module__.startswith("playwright.async_api")


async def done(result: Any) -> Any:
    __tracebackhide__ = True
    return await result if inspect.isawaitable(result) else result


def in_style_of(owner: object, work: Coroutine[Any, Any, Any]) -> Any:
    """What a method of ``owner`` would return: the result, or something to await."""
    __tracebackhide__ = True
    if is_async(owner):
        return work
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("the sync API gave something to await")


def wait(owner: Any, work: Coroutine[Any, Any, Any]) -> Any:
    """The result, for a hook or a plain fixture: there the loop of an async ``owner`` is at rest."""
    if not is_async(owner):
        return in_style_of(owner, work)
    if owner._loop.is_closed():
        return work.close()
    # A sync Playwright marks its own loop as running for as long as it lives.
    marked = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return owner._loop.run_until_complete(work)
    finally:
        asyncio._set_running_loop(marked)
