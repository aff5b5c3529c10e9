"""Listens to server-sent events in the background."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import http.client
import io
import json
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.testing.logs import log

_KEPT, _LARGEST_EVENT, _CONNECT_SECONDS = 10_000, 16 * 2**20, 10


@dataclass(frozen=True)
class ServerEvent:
    #: Its ``event`` field; without one, the ``type`` in its JSON, or else "message".
    name: str
    #: Parsed, if it is JSON.
    data: Any
    id: str | None = None


class EventListener:
    """Listens for the length of a ``with`` block, and calls ``on[name]`` with each event of that name."""

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        on: Mapping[str, Callable[[ServerEvent], object]] | None = None,
    ) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise UserError(f"{url!r} is not an address to listen to: start it with http:// or https://")
        self._headers = {"Accept": "text/event-stream", **(headers or {})}
        self.on = dict(on or {})
        #: How many times the stream has been opened.
        self.connections = 0
        self._events: collections.deque[ServerEvent] = collections.deque(maxlen=_KEPT)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._socket: socket.socket | None = None
        self._failure: BaseException | None = None
        self._last_id: str | None = None
        self._retry = 0.1
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._run], daemon=True)

    @property
    def events(self) -> list[ServerEvent]:
        with self._changed:
            return list(self._events)

    def wait_for(
        self, name: str, where: Callable[[ServerEvent], object] = bool, *, timeout: str | float = 60
    ) -> ServerEvent:
        """The first event of that name that passes ``where``, whether it has come already or not."""
        __tracebackhide__ = True

        def find() -> ServerEvent | None:
            self.check()
            return next((event for event in self._events if event.name == name and where(event)), None)

        with self._changed:
            if found := self._changed.wait_for(find, parse_duration(timeout)):
                return found
        latest = "".join(f"\n  {event!r:.300}" for event in self.events[-10:]) or " none"
        raise AssertionError(f"no such {name!r} event came in time. The latest were:{latest}")

    def check(self) -> None:
        """Raise, once, what went wrong in the background."""
        __tracebackhide__ = True
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def clear(self) -> None:
        with self._changed:
            self._events.clear()

    def __enter__(self) -> EventListener:
        self._thread.start()
        # Returning sooner would lose the events of whatever the test does first.
        with self._changed:
            self._changed.wait_for(lambda: self.connections or self._failure)
        if not self.connections:
            self.__exit__()
        return self

    def __exit__(self, *error: object) -> None:
        __tracebackhide__ = True
        self._closing.set()
        if stream := self._socket:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
        self._thread.join(_CONNECT_SECONDS * 3)
        self.check()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._listen()
            except (OSError, http.client.HTTPException) as error:
                if not self.connections:
                    return self._fail(UserError(f"cannot listen to {self._where}: {error}"))
            except Exception as error:
                return self._fail(error)
            self._closing.wait(self._retry)
        return None

    @property
    def _where(self) -> str:
        return f"{self._url.netloc.rpartition('@')[2]}{self._url.path}"

    def _listen(self) -> None:
        url = self._url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(url.hostname or "", url.port, timeout=_CONNECT_SECONDS)) as connection:
            connection.connect()
            self._socket = stream = connection.sock
            if self._closing.is_set():
                return
            resume = {"Last-Event-ID": self._last_id.encode()} if self._last_id else {}
            target = quote(f"{url.path or '/'}?{url.query}".rstrip("?"), safe="/?&=%:+,;@")
            connection.request("GET", target, headers={**self._headers, **resume})
            with connection.getresponse() as response:
                content = response.headers.get_content_type()
                if response.status >= 500:
                    raise ConnectionError(f"it answered {response.status}")
                if response.status == 204 and self.connections:  # The server's way to say "no more".
                    self._closing.set()
                    return
                if (response.status, content) != (200, "text/event-stream"):
                    raise UserError(
                        f"{self._where} answered {response.status} with {content}, not with events"
                    )
                stream.settimeout(None)
                with self._changed:
                    self.connections += 1
                    self._changed.notify_all()
                text = io.TextIOWrapper(response, "utf-8-sig", "replace")
                for event in self._parse(iter(lambda: text.readline(_LARGEST_EVENT + 1), "")):
                    self._deliver(event)

    def _parse(self, lines: Iterable[str]) -> Iterator[ServerEvent]:
        name, size, event_id = "", 0, self._last_id
        data: list[str] = []
        for line in lines:
            if (size := size + len(line)) > _LARGEST_EVENT:
                raise UserError(f"{self._where} sent an event past the limit of {_LARGEST_EVENT >> 20} MiB")
            field, _, value = line.removesuffix("\n").partition(":")
            value = value.removeprefix(" ")
            if line == "\n":
                # Only now: an event that was cut short has to be sent again.
                self._last_id = event_id
                if data:
                    yield _event(name, "\n".join(data), event_id)
                name, size, data = "", 0, []
            elif field == "data":
                data.append(value)
            elif field == "event":
                name = value
            elif field == "id":
                event_id = value
            elif field == "retry" and value.isdecimal():
                self._retry = min(float(value) / 1000, 60)

    def _deliver(self, event: ServerEvent) -> None:
        if handler := self.on.get(event.name):
            log.info("answering %s: %.200r", event.name, event.data)
            try:
                handler(event)
            except BaseException as error:  # pytest.fail raises no Exception.
                self._fail(error)
        with self._changed:
            self._events.append(event)
            self._changed.notify_all()

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()


def _event(name: str, text: str, event_id: str | None) -> ServerEvent:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = text
    if not name and isinstance(data, dict) and isinstance(data.get("type"), str):
        name = data["type"]
    return ServerEvent(name or "message", data, event_id)
