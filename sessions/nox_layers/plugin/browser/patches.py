"""Wraps Playwright's own methods, not its fixtures, so a suite that opens its own browser is covered too."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from playwright import async_api, sync_api

from nox_layers.plugin.browser import apis, event_loop, launching, visits
from nox_layers.plugin.browser.apis import done

#: Given the object, its original method with the positional arguments bound, and the keywords.
_Wrapper = Callable[[Any, Any, dict[str, Any]], Coroutine[Any, Any, Any]]


@functools.cache
def install() -> None:
    api: Any
    for api, enter, leave in ((sync_api, "__enter__", "__exit__"), (async_api, "__aenter__", "__aexit__")):
        manager, tracing = api._context_manager.PlaywrightContextManager, api._generated.Tracing
        _around(manager, enter, _start_playwright)
        _around(manager, leave, _stop_playwright)
        _around(api.BrowserType, "launch", _launch)
        _around(api.BrowserType, "launch_persistent_context", _launch_persistent)
        _around(api.Browser, "new_context", _new_context)
        _around(api.Browser, "new_page", _new_page)
        _around(api.Browser, "close", lambda self, call, keywords: _close(self.contexts, call, keywords))
        _around(api.BrowserContext, "close", lambda self, call, keywords: _close([self], call, keywords))
        _around(api.Page, "close", _close_page)
        _around(tracing, "start", _start_tracing)
        _around(tracing, "stop", _stop_tracing)


def _around(owner: type, name: str, wrapper: _Wrapper) -> None:
    original = getattr(owner, name)

    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return apis.in_style_of(self, wrapper(self, functools.partial(original, self, *args), keywords))

    async def async_method(self: Any, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return await method(self, *args, **keywords)

    replacement = async_method if inspect.iscoroutinefunction(original) else method
    setattr(owner, name, functools.wraps(original)(replacement))


def _visit() -> visits.Visit | None:
    """Playwright's objects can be used only from their own thread, so other threads' go unwatched."""
    visit = visits.current
    return visit if visit and visit.thread is threading.current_thread() else None


async def _start_playwright(manager: Any, call: Any, keywords: dict[str, Any]) -> Any:
    playwright = manager._started = await done(call())
    if not apis.is_async(playwright):
        event_loop.dispatchers[playwright._loop] = playwright._dispatcher_fiber
    return playwright


async def _stop_playwright(manager: Any, call: Any, keywords: dict[str, Any]) -> None:
    def home(each: Any) -> Any:
        # Async ones can share a loop. Only by its loop is a remote browser's context known.
        return each._impl_obj._connection if apis.is_async(each) else each._loop

    started = vars(manager).pop("_started", None)
    ours = started and home(started)
    await _close([context for context in visits.open_contexts if home(context) is ours], call, keywords)
    event_loop.dispatchers.pop(ours, None)


async def _launch(browser_type: Any, call: Any, keywords: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    return await done(call(**launching.adjusted(browser_type.name, keywords)))


async def _launch_persistent(browser_type: Any, call: Any, keywords: dict[str, Any]) -> Any:
    return await _new_context(browser_type, call, launching.adjusted(browser_type.name, keywords))


async def _new_context(browser: Any, call: Any, keywords: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    context = await done(call(**keywords))
    if visit := _visit():
        await visit.opened(context)
    return context


async def _new_page(browser: Any, call: Any, keywords: dict[str, Any]) -> Any:
    page = await done(call(**keywords))
    page._closes_context = True
    if visit := _visit():
        await visit.opened(page.context)
    return page


async def _close_page(page: Any, call: Any, keywords: dict[str, Any]) -> None:
    if visit := _visit():
        await visit.closing_page(page)
    await _close([page.context] if hasattr(page, "_closes_context") else [], call, keywords)


async def _close(contexts: list[Any], call: Any, keywords: dict[str, Any]) -> None:
    if visit := _visit():
        for context in contexts:
            await visit.closing(context)
    await done(call(**keywords))


async def _start_tracing(tracing: Any, call: Any, keywords: dict[str, Any]) -> Any:
    # A context has one trace, so ours gives way.
    if tracing in visits.traced:
        visits.traced.remove(tracing)
        await done(tracing.stop())
    return await done(call(**keywords))


async def _stop_tracing(tracing: Any, call: Any, keywords: dict[str, Any]) -> None:
    # pytest-playwright stops tracing before it closes a context, whoever started it.
    if tracing in visits.traced and not keywords.get("path"):
        return
    visits.traced.discard(tracing)
    await done(call(**keywords))
    if visits.current and keywords.get("path"):
        visits.current.adopt_trace(keywords["path"])
