"""A site for one test, whose access log shows what an agent really opened."""

from __future__ import annotations

import json
import mimetypes
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from nox_layers.errors import UserError
from nox_layers.fakes.loopback import Exchange, LoopbackServer, Refusal, Request


class StubSite(LoopbackServer):
    """Serves ``pages``, by "/path" or "METHOD /path".

    A page is text, bytes, a dict or list for JSON, ``(status, page)``, ``(status, page, headers)``,
    or a function from the request to any of those.
    """

    def __init__(self, pages: Mapping[str, Any] | None = None) -> None:
        self.pages = {_route(route): page for route, page in (pages or {}).items()}
        #: Every path asked for, in order. Unlike ``requests`` it drops none, so it can show an absence.
        self.paths: list[str] = []
        self._failure: BaseException | None = None
        super().__init__()

    def answer(self, request: Request, exchange: Exchange) -> None:
        self.paths.append(request.path)
        route = next((r for r in (f"{request.method} {request.path}", request.path) if r in self.pages), None)
        if route is None:
            raise Refusal(404, f"the stub site has no {request.path}")
        try:
            page = self.pages[route]
            exchange.send(*_render(page(request) if callable(page) else page, request.path))
        except ConnectionError:
            raise
        except BaseException as error:  # pytest.fail raises no Exception.
            self._failure = self._failure or error
            raise Refusal(500, f"the stub site's page failed: {error!r}") from None

    def close(self) -> None:
        """Also raises the first error of a page, which the code under test may have swallowed."""
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure


def _route(text: str) -> str:
    method, path = ("", text) if text.startswith("/") else text.partition(" ")[::2]
    if not path.startswith("/") or "?" in path:
        raise UserError(f"{text!r} is not a route: write '/path' or 'POST /path', with no query")
    return f"{method.upper()} {unquote(path)}".lstrip()


def _render(page: Any, path: str) -> tuple[int, dict[str, str], bytes]:
    status, body, *rest = page if isinstance(page, tuple) else (200, page)
    if isinstance(body, str):
        kind = mimetypes.guess_type(path)[0] or "text/html"
        kind, body = f"{kind}; charset=utf-8", body.encode()
    elif isinstance(body, bytes):
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
    else:
        kind, body = "application/json", json.dumps(body).encode()
    headers = {name.lower(): value for given in rest for name, value in given.items()}
    return status, {"content-type": kind} | headers, body
