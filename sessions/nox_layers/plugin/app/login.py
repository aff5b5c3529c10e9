"""Logs clients and pages in, with the project's own function."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import importlib.util
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.isolation.libraries import require
from nox_layers.testing import logs, references

if TYPE_CHECKING:
    from nox_layers.testing.events import EventListener


@dataclass(frozen=True)
class Login:
    token: str | None
    headers: dict[str, str]
    cookies: list[Any]

    def __repr__(self) -> str:
        # pytest prints a failing test's fixtures.
        return "Login(...)"

    @property
    def all_headers(self) -> dict[str, str]:
        """For a client that has no cookie jar."""
        pairs = "; ".join(f"{cookie.name}={cookie.value}" for cookie in self.cookies)
        return self.headers | ({"Cookie": pairs} if pairs else {})


def options() -> dict[str, Any]:
    return process.options(__name__)


def function(reference: str) -> Callable[..., Any]:
    found: Callable[..., Any] = references.load(reference, Path(options()["folder"]))
    return found


def log_in(client: Any, login: Callable[[Any], object]) -> Login:
    before = dict(client.headers)
    result = login(client)
    if isinstance(result, str) and result:
        client.headers["Authorization"] = f"Bearer {result}"
    elif isinstance(result, Mapping) and all(isinstance(value, str) for value in result.values()):
        client.headers.update(result)
    elif result is not None:
        getattr(result, "close", lambda: None)()
        raise UserError(
            f"the login function returned {'an empty string' if result == '' else type(result).__name__}: "
            "it must be a plain function that returns a token, a dict of headers, or None for cookies"
        )
    headers = {name.title(): value for name, value in client.headers.items() if before.get(name) != value}
    cookies = list(client.cookies.jar)
    if not headers and not cookies:
        raise UserError("the login function returned no token and got no cookie: check that it succeeds")
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    return Login(token if scheme.lower() == "bearer" else None, headers, cookies)


def connect(url: str, login: Login | None = None) -> Any:
    """An httpx client for a running app."""
    name = (
        "httpx2" if importlib.util.find_spec("httpx2") and not importlib.util.find_spec("httpx") else "httpx"
    )
    require("HTTP client", name)
    local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    client = importlib.import_module(name).Client(
        base_url=url,
        follow_redirects=True,
        timeout=60,
        trust_env=not local,
        verify=_tls(name, local),
        event_hooks={"request": [_tag]},
    )
    if login:
        client.headers.update(login.headers)
        for cookie in login.cookies:
            client.cookies.jar.set_cookie(cookie)
    return client


@functools.cache
def _tls(library: str, local: bool) -> object:
    # Loading the certificates is most of the cost of a client.
    return importlib.import_module(library).create_ssl_context(trust_env=not local)


def twin(client: Any) -> Any:
    """A client of the same running app, so that ``client`` itself stays logged out."""
    if not hasattr(client, "event_hooks"):
        raise UserError(
            f"logging in needs an httpx client, and the client fixture is a {type(client).__name__}"
        )
    other = copy.copy(client)
    other.headers, other.cookies = client.headers.copy(), None
    other.headers.pop("Authorization", None)
    other.event_hooks = client.event_hooks | {"request": [*client.event_hooks["request"], _tag]}
    return other


def _tag(request: Any) -> None:
    if task := logs.current_task.get():
        request.headers[logs.HEADER] = task.encode("unicode_escape").decode()


@contextlib.contextmanager
def listening(client: Any, url: str, login: Login) -> Iterator[EventListener | None]:
    if not (events := options().get("events")):
        yield None
        return
    from nox_layers.testing.events import EventListener

    on = {name: functools.partial(function(reference), client) for name, reference in events["on"].items()}
    with EventListener(f"{url}/{events['url'].lstrip('/')}", headers=login.all_headers, on=on) as listener:
        yield listener


def log_page_in(page: Any, url: str, login: Login) -> None:
    """Give the login to the app's origin, and to no other site that the page loads."""
    from nox_layers.plugin.browser.apis import done, wait

    context, origin = page.context, "{0.scheme}://{0.netloc}".format(urlsplit(url))
    cookies = [
        {
            "name": cookie.name,
            "value": cookie.value or "",
            "domain": urlsplit(url).hostname,
            "path": cookie.path,
            "secure": cookie.secure,
            "httpOnly": any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly"))),
        }
        for cookie in login.cookies
    ]
    wait(page, done(context.add_cookies(cookies)))
    if key := options().get("login-storage-key"):
        if login.token is None:
            raise UserError("login-storage-key is set, so the login function must return a token")
        # Once a tab, so that logging out lasts.
        script = (
            f"if (location.origin === new URL({json.dumps(origin)}).origin"
            " && !sessionStorage.noxLayersLogin) {"
            f"localStorage.setItem({json.dumps(key)}, {json.dumps(login.token)});"
            "sessionStorage.noxLayersLogin = 1 }"
        )
        wait(page, done(context.add_init_script(script)))
    elif not login.cookies:
        routing = context.route(
            lambda address: address.startswith(f"{origin}/"),
            lambda route: route.fallback(headers=route.request.headers | login.headers),
        )
        wait(page, done(routing))
