"""What lies behind a fake host: the state that a test sets and reads, and the roles that act on it."""

from __future__ import annotations

import copy
import fnmatch
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from nox_layers.fakes.clock import Clock

Function = Callable[..., Any]


class Unprepared(Exception):
    """The plugin needs something that the test has not set up."""


@dataclass(eq=False)
class Registration:
    """Something that the plugin may get a handle to: a handler, a job or a message."""

    cancel: Callable[[], object] = lambda: None
    #: What the plugin wants called when the user replies.
    callbacks: dict[str, Function] = field(default_factory=dict)
    content: Any = None


class World:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.said: list[Any] = []
        self.shown: list[Any] = []
        self.stored: dict[str, Any] = {}
        #: Responses by URL or glob. An exception is raised.
        self.net: dict[str, Any] = {}
        #: The model's next replies.
        self.ai: list[Any] = []
        self.secrets: dict[str, Any] = {}
        self.files: dict[str, Any] = {}
        #: What signing in gives, by provider.
        self.auth: dict[str, Any] = {}
        #: What the user will be heard to say.
        self.voice: list[Any] = []
        self.system: dict[str, Any] = {"platform": "linux", "locale": "en-US"}
        self._signed_in: set[str] = set()
        self._messages: list[Registration] = []
        self._handlers: dict[tuple[str, str], list[Function]] = {}
        self._registrations: dict[object, Registration] = {}

    def _roles(self) -> dict[str, Function]:
        """Each takes the leading arguments of the host's method. A ``callback`` is found wherever it is."""
        roles: dict[str, Function] = {
            "say": lambda content: self._tell(self.said, content),
            "show": lambda content: self._tell(self.shown, content),
            "events.on": lambda name, *, callback: self._register("event", name, callback),
            "commands.register": lambda name, *, callback: self._register("command", name, callback),
            "messages.on": lambda *, callback: self._register("message", "", callback),
            "schedule.now": lambda: self.clock.now(),
            "schedule.cancel": lambda handle: self._registrations.pop(handle, Registration()).cancel(),
            "net.fetch": self._fetch,
            "ai.complete": lambda: _next(self.ai, "ai"),
            "files.read": self._read,
            "files.write": lambda path, content: self.files.update({str(path): content}),
            "files.exists": lambda path: str(path) in self.files,
            "files.list": lambda folder="": sorted(p for p in self.files if p.startswith(str(folder))),
            "files.delete": lambda path: self.files.pop(str(path), None),
            "auth.sign_in": self._sign_in,
            "auth.token": lambda provider: self.auth[provider] if provider in self._signed_in else None,
            "auth.sign_out": lambda provider: self._signed_in.discard(provider),
            "voice.listen": lambda: _next(self.voice, "voice"),
            "system.info": lambda: dict(self.system),
            "system.open": lambda: None,
        }
        roles |= {"voice.speak": roles["say"], "system.notify": roles["show"]}
        roles |= {
            f"schedule.{kind}": self._scheduler(kind) for kind in ("once", "every", "daily", "cron", "at")
        }
        return roles | self._store("storage", "stored") | self._store("secrets", "secrets")

    def _store(self, role: str, attribute: str) -> dict[str, Function]:
        # Copies, as a real store keeps no reference. Looked up late, as a test may assign a new dict.
        state = vars(self)
        return {
            f"{role}.get": lambda key, default=None: copy.deepcopy(state[attribute].get(key, default)),
            f"{role}.set": lambda key, value: state[attribute].update({key: copy.deepcopy(value)}),
            f"{role}.delete": lambda key: state[attribute].pop(key, None),
            f"{role}.keys": lambda: list(state[attribute]),
        }

    def _scheduler(self, kind: str) -> Function:
        return lambda when, *, callback: Registration(getattr(self.clock, kind)(when, callback).cancel)

    def _tell(self, log: list[Any], content: object) -> Registration:
        log.append(copy.deepcopy(content))
        self._messages.append(message := Registration(content=content))
        message.cancel = message.callbacks.clear
        return message

    def _register(self, kind: str, name: str, callback: Function) -> Registration:
        handlers = self._handlers.setdefault((kind, name), [])
        handlers.append(callback)
        return Registration(lambda: handlers.remove(callback) if callback in handlers else None)

    def _fetch(self, url: str) -> Any:
        for pattern in sorted(self.net, key=lambda pattern: pattern != url):
            if pattern == url or fnmatch.fnmatchcase(str(url), pattern):
                return self.net[pattern]
        raise Unprepared(f"set harness.net[{url!r}] to its response")

    def _read(self, path: object) -> Any:
        return self.files.get(str(path), FileNotFoundError(2, "No such file", str(path)))

    def _sign_in(self, provider: str) -> Any:
        if provider not in self.auth:
            raise Unprepared(f"set harness.auth[{provider!r}] to what signing in gives")
        if not isinstance(self.auth[provider], BaseException):
            self._signed_in.add(provider)
        return self.auth[provider]


def _next(queue: list[Any], name: str) -> Any:
    if not queue:
        raise Unprepared(f"add a reply with harness.{name}.append(...)")
    return queue.pop(0)
