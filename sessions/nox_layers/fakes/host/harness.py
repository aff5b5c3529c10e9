"""Runs a plugin against a fake host, and checks what it did."""

from __future__ import annotations

import asyncio
import inspect
import os
import re
import weakref
from collections.abc import Awaitable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.clock import Clock
from nox_layers.fakes.host import manifest
from nox_layers.fakes.host.fake import Bridge, HostCall, Part, closest
from nox_layers.fakes.host.interface import is_interface
from nox_layers.fakes.host.world import Function, World
from nox_layers.testing import references

_ANYTHING: Any = object()
# A Monday, so that a plugin's tests do the same on every day.
_START = "2030-01-07 08:00"


class PluginHarness(World):
    """``plugin`` is a folder with a manifest, something with ``start``, or that function itself.

    ``interface`` is the host's class, or a "file.py:Name" or "module:Name" reference to it.
    ``roles`` maps the host's dotted names to built-in behaviour, and ``needs`` maps them to permissions.
    """

    def __init__(
        self,
        plugin: Any,
        interface: type | str,
        *,
        permissions: Iterable[str] | None = None,
        roles: Mapping[str, str] | None = None,
        needs: Mapping[str, str | None] | None = None,
        denied_error: type[Exception] = PermissionError,
        clock: Clock | None = None,
    ) -> None:
        super().__init__(clock or Clock(_START))
        self._needs, self._denied_error = dict(needs or {}), denied_error
        self._permissions = {*manifest.PERMISSIONS, *filter(None, self._needs.values())}
        folder, declared = Path(), []
        if isinstance(plugin, str | os.PathLike):
            folder, about = manifest.read(Path(plugin), self._permissions)
            plugin, declared = references.run_file(folder / about["entry"]), about.get("permissions", [])
        self._start: Function = getattr(plugin, "start", plugin)
        self._stop: Function | None = getattr(plugin, "stop", None)
        if not callable(self._start):
            raise UserError(f"{plugin!r} is not a plugin: it has no start(host)")
        host = references.load(interface, folder) if isinstance(interface, str) else interface
        if not is_interface(host):
            raise UserError(f"{host!r} is not an interface: give a class with methods, such as a Protocol")
        self._bridge = Bridge(self, host, roles or {}, self._check_permission, self._enter)
        for path in self._needs:
            self._bridge.require(path)
        self._granted: set[str] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        # Always the same one: asyncio may lose sight of the tasks of a thread that has ended.
        self._thread = ThreadPoolExecutor(1)
        granted = declared if permissions is None else permissions
        self.grant(*([granted] if isinstance(granted, str) else granted))
        #: What the plugin is given.
        self.host: Any = Part(self._bridge, host, "")
        #: The dotted names of the calls that were refused.
        self.denied: list[str] = []

    def start(self) -> PluginHarness:
        self._enter(self._start, self.host)
        return self

    def stop(self) -> None:
        """Call the plugin's ``stop`` if it has one, then drop its jobs, handlers and tasks."""
        if self._stop:
            self._enter(self._stop, *[self.host][: len(inspect.signature(self._stop).parameters)])
        for job in self.clock.jobs:
            job.cancel()
        self._handlers.clear()
        if self._loop:
            self._enter(lambda: [task.cancel() for task in asyncio.all_tasks() - {asyncio.current_task()}])
            self._loop.close()
            self._thread.shutdown()
            self._loop, self._thread = None, ThreadPoolExecutor(1)

    def grant(self, *permissions: str) -> None:
        self._granted |= self._known(permissions)

    def deny(self, *permissions: str) -> None:
        self._granted -= self._known(permissions)

    def stub(self, path: str, result: Any) -> None:
        """Decide what any member of the host gives: a value, an exception to raise, or a function to call."""
        self._bridge.require(path)
        self._bridge.stubs[path] = result

    def calls(self, path: str | None = None) -> list[HostCall]:
        if path is not None:
            self._bridge.require(path)
        return [call for call in self._bridge.calls if path is None or closest({path: 0}, call.path)]

    def emit(self, event: str, *payload: Any) -> None:
        for handler in list(self._handlers.get(("event", event), [])):
            handler(*payload)

    def run_command(self, name: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not (handlers := self._handlers.get(("command", name))):
            known = [str(key[1]) for key, found in self._handlers.items() if key[0] == "command" and found]
            raise AssertionError(f"the plugin has no command {name!r}. {nearest(name, known)}")
        return handlers[-1](*args, **kwargs)

    def send(self, *message: Any) -> Any:
        """Give the plugin a message from the user. Returns the first reply that a handler returns."""
        __tracebackhide__ = True
        if not (handlers := self._handlers.get(("message", ""))):
            raise AssertionError("the plugin does not listen for messages")
        replies = [handler(*message) for handler in list(handlers)]
        return next((reply for reply in replies if reply is not None), None)

    def reply(self, *answer: Any, to: Any = _ANYTHING, via: str | None = None) -> Any:
        """Reply to the latest message that takes a reply. ``via`` names one of several callbacks."""
        __tracebackhide__ = True
        waiting = [message for message in self._messages if message.callbacks]
        for message in reversed(waiting):
            if _matches(message.content, to):
                if via is None and len(message.callbacks) == 1:
                    return next(iter(message.callbacks.values()))(*answer)
                if via in message.callbacks:
                    return message.callbacks[via](*answer)
                raise AssertionError(
                    f"give via= one of the message's callbacks: {', '.join(message.callbacks)}"
                )
        raise AssertionError(
            _explain("no such message takes a reply. Those that do", [m.content for m in waiting])
        )

    def expect_said(self, expected: Any, *, times: int | None = None) -> None:
        """``expected`` is part of the text, a pattern, some of the fields, a test, or the whole value."""
        __tracebackhide__ = True
        _expect("said", self.said, expected, times)

    def expect_shown(self, expected: Any, *, times: int | None = None) -> None:
        __tracebackhide__ = True
        _expect("shown", self.shown, expected, times)

    def expect_stored(self, key: str, value: Any = _ANYTHING) -> None:
        __tracebackhide__ = True
        if key not in self.stored:
            raise AssertionError(
                _explain(f"nothing is stored under {key!r}. Stored", list(self.stored.items()))
            )
        if value is not _ANYTHING and self.stored[key] != value:
            raise AssertionError(f"under {key!r}\n  expected {value!r}\n  stored   {self.stored[key]!r}")

    def _known(self, permissions: Iterable[str]) -> set[str]:
        for name in (named := set(permissions)) - self._permissions:
            raise UserError(f"{name!r} is not a permission. {nearest(name, self._permissions)}")
        return named

    def _check_permission(self, path: str, role: str) -> None:
        capability = role.partition(".")[0]
        usual = capability if capability in manifest.PERMISSIONS else None
        needed = self._needs[key] if (key := closest(self._needs, path)) else usual
        if needed and needed not in self._granted:
            self.denied.append(path)
            raise self._denied_error(f"{path} needs the permission {needed!r}")

    def _enter(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Run some of the plugin's code to its end."""
        __tracebackhide__ = True
        try:
            if self._loop or inspect.iscoroutinefunction(function):
                result = self._await(_called(function, args, kwargs))
            elif inspect.isawaitable(result := function(*args, **kwargs)):
                result = self._await(result)
        finally:
            misuses, self._bridge.misuses = self._bridge.misuses, []
        if misuses:
            raise AssertionError("\n".join(misuses))
        return result

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        # One loop, so that the plugin's tasks outlive a call; on a thread, as the test may have a loop too.
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            weakref.finalize(self, self._loop.close)
        return self._thread.submit(self._loop.run_until_complete, awaitable).result()


async def _called(function: Function, args: Any, kwargs: Any) -> Any:
    before = asyncio.all_tasks()
    result = function(*args, **kwargs)
    if inspect.iscoroutine(result):
        result = await result
    started: set[asyncio.Task[Any]] = set()
    # The tasks that it started get to run, and one that fails fails the test.
    for _ in range(20):
        started |= asyncio.all_tasks() - before
        await asyncio.sleep(0)
    for task in started:
        if task.done() and not task.cancelled():
            task.result()
    return result


def _matches(actual: Any, expected: Any) -> bool:
    if expected is _ANYTHING:
        return True
    if isinstance(expected, re.Pattern):
        return bool(expected.search(str(actual)))
    if callable(expected):
        return bool(expected(actual))
    fields = actual if isinstance(actual, Mapping) else getattr(actual, "__dict__", {})
    if isinstance(expected, str):
        return any(isinstance(text, str) and expected in text for text in (actual, *fields.values()))
    if isinstance(expected, Mapping):
        return all(key in fields and fields[key] == value for key, value in expected.items())
    return bool(actual == expected)


def _expect(verb: str, log: list[Any], expected: Any, times: int | None) -> None:
    __tracebackhide__ = True
    count = sum(_matches(actual, expected) for actual in log)
    if count != times if times is not None else not count:
        wanted = f"expected {expected!r} to be {verb}" + (
            "" if times is None else f" {times} times, not {count}"
        )
        raise AssertionError(_explain(f"{wanted}. What was {verb}", log))


def _explain(heading: str, items: list[Any]) -> str:
    earlier = [f"\n  ({len(items) - 20} earlier)"] if len(items) > 20 else []
    return f"{heading}:" + (
        "".join([*earlier, *(f"\n  {item!r:.300}" for item in items[-20:])]) or " nothing"
    )
