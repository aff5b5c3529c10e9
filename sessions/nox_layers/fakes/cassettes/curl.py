"""curl_cffi, which vcrpy does not know. libcurl follows redirects itself, so a chain is one exchange."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from http.cookies import CookieError, SimpleCookie
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from curl_cffi import requests

from nox_layers.fakes.cassettes.cassette import Cassette
from nox_layers.fakes.cassettes.messages import Headers, Request, Response, request_of, response_of

_signature = functools.cache(inspect.signature)


def patches(cassette: Cassette) -> list[tuple[object, str, object]]:
    real: Any = requests.Session.request
    real_async: Any = requests.AsyncSession.request

    def request(*args: Any, **kwargs: Any) -> Any:
        call = _Call(cassette, _signature(real).bind(*args, **kwargs))
        if not cassette.handles(call.url):
            return real(*args, **kwargs)
        if not cassette.recording:
            return call.answer(cassette.play(call.request()))
        with call:
            call.received = real(**call.arguments)
        return call.answer(call.response)

    async def request_async(*args: Any, **kwargs: Any) -> Any:
        call = _Call(cassette, _signature(real_async).bind(*args, **kwargs))
        if not cassette.handles(call.url):
            return await real_async(*args, **kwargs)
        if hasattr(content := call.arguments.get("content"), "__aiter__"):
            call.arguments["content"] = b"".join([chunk async for chunk in content])  # type: ignore[union-attr]
        if not cassette.recording:
            return call.answer(cassette.play(call.request()))
        with call:
            call.received = await real_async(**call.arguments)
        return call.answer(call.response)

    return [(requests.Session, "request", request), (requests.AsyncSession, "request", request_async)]


class _Call:
    """One call of ``request``. As a context manager, it records what the block received."""

    def __init__(self, cassette: Cassette, bound: inspect.BoundArguments) -> None:
        self._cassette, self.arguments = cassette, dict(bound.arguments)
        self._session = self.arguments["self"]
        self.received: Any = None
        # The whole body is fetched, then handed over in the way that was asked for.
        self.arguments.pop("stream", None)
        self._on_content = self.arguments.pop("content_callback", None)
        self.url = urljoin(self._session.base_url or "", self.arguments["url"])
        for params in filter(None, (self._session.params, self.arguments.get("params"))):
            self.url += ("&" if "?" in self.url else "?") + urlencode(params, doseq=True)

    def request(self) -> Request:
        given = self.arguments
        headers = {**dict(self._session.headers), **dict(requests.Headers(given.get("headers")))}
        # Only so that the scrubber learns them, in case the server sends one back.
        jars = (self._session.cookies.jar, requests.Cookies(given.get("cookies")).jar)
        if cookies := "; ".join(f"{cookie.name}={cookie.value}" for jar in jars for cookie in jar):
            headers.setdefault("cookie", cookies)
        if auth := given.get("auth") or self._session.auth:
            headers.setdefault("authorization", auth[1] or auth[0])
        name = "data" if given.get("content") is None else "content"
        body = given.get(name)
        if given.get("json") is not None:
            body = json.dumps(given["json"])
        elif name == "data" and isinstance(body, (Mapping, list, tuple)):
            body = urlencode(body, doseq=True)
            headers.setdefault("content-type", "application/x-www-form-urlencoded")
        is_stream = hasattr(body, "read") or isinstance(body, Iterator)
        request = request_of(
            given["method"], self.url, {k: v for k, v in headers.items() if v is not None}, body
        )
        if is_stream:
            given[name] = request.body
        return request

    def __enter__(self) -> None:
        self._asked = self.request()
        self._cassette.on_record(self.url)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, requests.exceptions.HTTPError):  # From a session with raise_for_status.
            self.received = error.response
        if (received := self.received) is None:
            return
        headers: Headers = {}
        for name, value in received.headers.multi_items():
            headers.setdefault(name, []).append(value or "")
        self.response = response_of(
            {
                "status": {"code": received.status_code, "message": received.reason},
                "headers": headers,
                "body": {"string": received.content},
                "url": received.url,
            }
        )
        self._cassette.record(self._asked, self.response)

    def answer(self, recorded: Response) -> Any:
        response: Any = _replaying(getattr(self._session, "response_class", None) or requests.Response)()
        response.url = recorded.extra.get("url", self.url)
        response.status_code, response.reason = recorded.status, recorded.reason
        response.ok = 200 <= recorded.status < 400
        response.headers = requests.Headers(
            [(k, v) for k, values in recorded.headers.items() for v in values]
        )
        response.request = requests.Request(
            self.url, requests.Headers(self.arguments.get("headers")), self.arguments["method"]
        )
        encoding = self.arguments.get("default_encoding")
        response.default_encoding = encoding if isinstance(encoding, str) else self._session.default_encoding
        cookies = SimpleCookie()
        for header in response.headers.get_list("set-cookie"):
            with suppress(CookieError):
                cookies.load(header)
        for name, cookie in cookies.items():
            domain = cookie["domain"] or urlsplit(response.url).hostname
            response.cookies.set(name, cookie.value, domain=domain, path=cookie["path"] or "/")
        if not (self.received or self.arguments.get("discard_cookies")):
            self._session.cookies.update(response.cookies)
        if self._on_content:
            self._on_content(recorded.body)
        else:
            response.content = recorded.body
        if getattr(self._session, "raise_for_status", False):
            response.raise_for_status()
        return response


class _Whole:
    """The streaming methods, over a body that has already arrived."""

    content: bytes

    def iter_content(self, *args: object, **kwargs: object) -> Iterator[bytes]:
        yield self.content

    async def aiter_content(self, *args: object, **kwargs: object) -> AsyncIterator[bytes]:
        yield self.content

    def close(self) -> None:
        pass

    async def aclose(self) -> None:
        pass


@functools.cache
def _replaying(response_class: type) -> type:
    return type(response_class.__name__, (_Whole, response_class), {})
