"""Wraps Playwright's own methods, not its fixtures, so a suite that opens its own browser is covered too."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from playwright.sync_api import Browser, BrowserContext, BrowserType, Page
from playwright.sync_api._context_manager import PlaywrightContextManager
from playwright.sync_api._generated import Tracing

from nox_layers.plugin.browser import event_loop, visits

_wrapped: set[tuple[type, str]] = set()


def _around(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    if (owner, name) not in _wrapped:
        _wrapped.add((owner, name))
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(self: Any, *args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            return wrapper(self, functools.partial(original, self, *args), keywords)

        setattr(owner, name, method)


def steer_launches(browser_type: type, adjust: Callable[[str, dict[str, Any]], dict[str, Any]]) -> None:
    """Pass the options of each launch through ``adjust``. It suits the sync and the async API."""

    def launch(self: Any, call: Any, keywords: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        result = call(**adjust(self.name, keywords))
        return _opened(result) if isinstance(result, BrowserContext) else result

    _around(browser_type, "launch", launch)
    _around(browser_type, "launch_persistent_context", launch)


def install(adjust: Callable[[str, dict[str, Any]], dict[str, Any]]) -> None:
    steer_launches(BrowserType, adjust)
    _around(PlaywrightContextManager, "__enter__", _start_playwright)
    _around(PlaywrightContextManager, "__exit__", _stop_playwright)
    _around(Browser, "new_context", lambda self, call, keywords: _opened(call(**keywords)))
    _around(Browser, "new_page", _new_page)
    _around(Browser, "close", lambda self, call, keywords: _close(self.contexts, call, keywords))
    _around(BrowserContext, "close", lambda self, call, keywords: _close([self], call, keywords))
    _around(Page, "close", _close_page)
    _around(Tracing, "start", _start_tracing)
    _around(Tracing, "stop", _stop_tracing)


def _visit() -> visits.Visit | None:
    """Playwright's objects can be used only from their own thread, so other threads' go unwatched."""
    visit = visits.current
    return visit if visit and visit.thread is threading.current_thread() else None


def _start_playwright(manager: Any, call: Any, keywords: dict[str, Any]) -> Any:
    playwright = call()
    event_loop.dispatchers[playwright._loop] = playwright._dispatcher_fiber
    return playwright


def _stop_playwright(manager: Any, call: Any, keywords: dict[str, Any]) -> None:
    _close([context for context in visits.open_contexts if context._loop is manager._loop], call, keywords)
    event_loop.dispatchers.pop(manager._loop, None)


def _opened(context: BrowserContext) -> BrowserContext:
    if visit := _visit():
        visit.opened(context)
    return context


def _new_page(browser: Browser, call: Any, keywords: dict[str, Any]) -> Page:
    page: Page = call(**keywords)
    _opened(page.context)
    vars(page)["_closes_context"] = True
    return page


def _close_page(page: Page, call: Any, keywords: dict[str, Any]) -> None:
    if visit := _visit():
        visit.closing_page(page)
    _close([page.context] if vars(page).get("_closes_context") else [], call, keywords)


def _close(contexts: list[BrowserContext], call: Any, keywords: dict[str, Any]) -> None:
    if visit := _visit():
        for context in contexts:
            visit.closing(context)
    call(**keywords)


def _start_tracing(tracing: Tracing, call: Any, keywords: dict[str, Any]) -> Any:
    # A context has one trace, so ours gives way.
    if visits.traced.pop(tracing, None):
        tracing.stop()
    return call(**keywords)


def _stop_tracing(tracing: Tracing, call: Any, keywords: dict[str, Any]) -> None:
    # pytest-playwright stops tracing before it closes a context, whoever started it.
    if tracing in visits.traced and not keywords.get("path"):
        return
    visits.traced.pop(tracing, None)
    call(**keywords)
    if visits.current and keywords.get("path"):
        visits.current.adopt_trace(keywords["path"])
