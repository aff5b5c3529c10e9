"""Strict checks of the WebSockets that a test's pages open."""

from __future__ import annotations

import contextlib
import json
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, Frame, Page, WebSocket

from nox_layers.plugin.browser.apis import done, in_style_of, wait

SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
#: Begins what the script writes to the console.
SIGN = "[nox-layers] "
_GAVE_UP = "closed before the connection is established"
_open: dict[Page, list[WebSocket]] = {}


@dataclass(frozen=True)
class Rules:
    strict: bool
    id_field: str | None
    error_field: str
    reply_timeout: float


@dataclass
class _Socket:
    source: WebSocket
    page: Page
    handlers: dict[Any, Any] = field(default_factory=dict)
    closed: bool = False
    #: It belongs to a document that may have been left.
    predates_navigation: bool = False
    #: When each request was sent, and its text, by id.
    unanswered: dict[str, tuple[float, str]] = field(default_factory=dict)
    #: The server's own requests, whose ids the page's replies repeat.
    asked_of_page: set[str] = field(default_factory=set)


class WebSockets:
    """The ``web_sockets`` fixture: ``expect_error`` and ``drop``."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._pages: list[Any] = []
        self._sockets: list[_Socket] = []
        self._listeners: list[tuple[Page, Any, Any]] = []
        self._connection_errors: list[str] = []
        self._request_errors: list[str] = []
        self._expected: list[re.Pattern[str]] = []

    def expect_error(self, match: str = "") -> None:
        """Allow the errors in which this regular expression is found. The test fails if there is none."""
        self._expected.append(re.compile(match))

    def drop(self) -> Any:
        """Close every open socket, so that its page sees a lost connection. Async tests await this."""
        return in_style_of(self._pages[0] if self._pages else None, self._drop())

    async def _drop(self) -> None:
        sockets, frames = list(self._sockets), [frame for page in self._pages for frame in page.frames]
        drop = "window[Symbol.for('nox-layers.drop')]?.() ?? 0"
        if not any([await done(frame.evaluate(drop)) for frame in frames]):
            raise AssertionError("no WebSocket is open: wait until the page has connected before dropping it")
        for socket in sockets:
            socket.unanswered.clear()

    def watch(self, page: Page) -> None:
        self._pages.append(page)
        handlers: dict[Any, Any] = {
            "websocket": lambda socket: self._opened(socket, page),
            "framenavigated": self._navigated,
            "domcontentloaded": lambda _: self.left(page, everything=False),
            "close": lambda _: self.left(page, everything=True),
        }
        for event, handler in handlers.items():
            page.on(event, handler)
            self._listeners.append((page, event, handler))
        for source in _open.get(page, []):
            self._opened(source, page)

    def forget(self) -> None:
        """Stop listening. The next test takes over the sockets of pages that stay open."""
        _open.clear()
        for socket in self._sockets:
            if not socket.closed:
                _open.setdefault(socket.page, []).append(socket.source)
                for event, handler in socket.handlers.items():
                    socket.source.remove_listener(event, handler)
        for page, event, handler in self._listeners:
            if page in self._pages:
                page.remove_listener(event, handler)

    def closed_abnormally(self, text: str) -> None:
        self._connection_errors.append(text)

    def problems(self, *, server_restarted: bool) -> list[str]:
        """What is wrong, once the replies that are due have had their time."""
        if not (self.rules.strict or self._expected):
            return []
        self._settle()
        errors = [*self._connection_errors, *self._request_errors]
        for socket in self._sockets:
            errors += [f"{socket.source.url}: {text} got no reply" for _, text in socket.unanswered.values()]
        missing = [pattern for pattern in self._expected if not any(map(pattern.search, errors))]
        if server_restarted:
            errors = self._request_errors
        unexpected = [text for text in errors if not any(pattern.search(text) for pattern in self._expected)]
        return [
            *(dict.fromkeys(unexpected) if self.rules.strict else []),
            *(
                f"an error that matches {pattern.pattern!r} was expected, and none came"
                for pattern in missing
            ),
        ]

    def _settle(self) -> None:
        deadline, pause = time.monotonic() + self.rules.reply_timeout, 0
        is_due = bool(self._sockets or self._expected)
        self._pages = [page for page in self._pages if not page._loop.is_closed()]
        while is_due and self._pages and time.monotonic() < deadline:
            # Events arrive only during a call.
            with contextlib.suppress(Error):
                wait(page := self._pages[-1], done(page.wait_for_timeout(pause)))
            errors, pause = [*self._connection_errors, *self._request_errors], 10
            is_due = any(socket.unanswered and not socket.closed for socket in self._sockets) or not all(
                any(map(pattern.search, errors)) for pattern in self._expected
            )

    def _opened(self, source: WebSocket, page: Page) -> None:
        socket = _Socket(source, page)
        self._sockets.append(socket)
        socket.handlers["socketerror"] = lambda text: self._failed(socket, text)
        socket.handlers["close"] = lambda _: setattr(socket, "closed", True)
        if self.rules.id_field:
            socket.handlers["framesent"] = lambda payload: self._sent(socket, payload)
            socket.handlers["framereceived"] = lambda payload: self._received(socket, payload)
        for event, handler in socket.handlers.items():
            source.on(event, handler)

    def _failed(self, socket: _Socket, text: str) -> None:
        if _GAVE_UP not in text:  # The page itself closed it.
            self._connection_errors.append(f"{socket.source.url}: {text or 'the connection failed'}")

    def _sent(self, socket: _Socket, payload: str | bytes) -> None:
        for key, message in self._messages(payload):
            if key in socket.asked_of_page and ("result" in message or self.rules.error_field in message):
                socket.asked_of_page.remove(key)
            else:
                socket.unanswered[key] = time.monotonic(), _short(message)

    def _received(self, socket: _Socket, payload: str | bytes) -> None:
        for key, message in self._messages(payload):
            if key not in socket.unanswered:
                socket.asked_of_page.add(key)
                continue
            _, request = socket.unanswered.pop(key)
            if message.get(self.rules.error_field) or message.get("type") == "error":
                self._request_errors.append(f"{socket.source.url}: {request} got an error: {_short(message)}")

    def _messages(self, payload: str | bytes) -> list[tuple[str, dict[str, Any]]]:
        """The JSON objects in a frame that have an id, each with it."""
        try:
            value = json.loads(payload)
        except (ValueError, RecursionError):
            return []
        objects = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        return [(str(key), item) for item in objects if (key := item.get(self.rules.id_field)) is not None]

    def _navigated(self, frame: Frame) -> None:
        if frame.parent_frame is None:
            for socket in self._sockets:
                socket.predates_navigation |= socket.page is frame.page

    def left(self, page: Page, *, everything: bool) -> None:
        """A page that leaves cannot get its replies, so only those already overdue count."""
        if everything and page in self._pages:
            self._pages.remove(page)
        overdue = time.monotonic() - self.rules.reply_timeout
        for socket in self._sockets:
            if socket.page is page and (everything or socket.predates_navigation) and not socket.closed:
                socket.closed = True
                socket.unanswered = {
                    key: sent for key, sent in socket.unanswered.items() if sent[0] < overdue
                }


def _short(message: object) -> str:
    text = json.dumps(message, ensure_ascii=False)
    return text if len(text) <= 300 else f"{text[:300]}..."
