"""HTTP clients that call the project's ASGI or WSGI app inside the test's process."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from nox_layers.errors import UserError
from nox_layers.plugin import sqlite

BASE_URL = "http://testserver"


def import_app() -> Any:
    """What the ``app`` key names, uncalled."""
    options = sqlite.options()
    if not options.app:
        raise UserError(
            'no app is configured: set app = "shop.main:app" in [tool.nox-layers], or define an app fixture'
        )
    module, _, name = options.app.removesuffix("()").partition(":")
    # Servers look in the working folder, so projects that are never installed rely on it.
    if not any(os.path.abspath(path) == options.cwd for path in sys.path):
        sys.path.append(options.cwd)
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise UserError(f"app is {options.app!r}, but there is no module {error.name!r}") from None
    try:
        return functools.reduce(getattr, name.split("."), found)
    except AttributeError:
        raise UserError(f"app is {options.app!r}, but {module} has no {name!r}") from None


@contextlib.contextmanager
def open_client(app: Any) -> Iterator[Any]:
    if _is_asgi(app):
        client = library("starlette.testclient").TestClient(_with_lifespan(app), base_url=BASE_URL)
    else:
        httpx = library("httpx2", "httpx")
        client = httpx.Client(transport=httpx.WSGITransport(app), base_url=BASE_URL, follow_redirects=True)
    with client:
        client.app = app
        yield client


@contextlib.asynccontextmanager
async def open_async_client(app: Any) -> AsyncIterator[Any]:
    httpx = library("httpx2", "httpx")
    async with contextlib.AsyncExitStack() as stack:
        if _is_asgi(app):
            state = await stack.enter_async_context(_lifespan(_with_lifespan(app)))

            async def with_state(scope: dict[str, Any], receive: Any, send: Any) -> None:
                await app(scope | {"state": dict(state)}, receive, send)

            transport = httpx.ASGITransport(with_state)
        else:
            transport = httpx.MockTransport(
                functools.partial(_call_in_thread, httpx, httpx.WSGITransport(app))
            )
        client = httpx.AsyncClient(transport=transport, base_url=BASE_URL, follow_redirects=True)
        client.app = app
        yield await stack.enter_async_context(client)


def library(*names: str) -> Any:
    """The first of these modules that is installed."""
    for name in names:
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(name)
    package = names[0].partition(".")[0]
    raise UserError(f"this fixture needs {package}: add it to the project's test dependencies")


def _is_asgi(app: Any) -> bool:
    """By its parameters, since middleware may be a plain function that returns an awaitable."""
    if callable(app) and not isinstance(app, type):
        for count in (2, 3):
            with contextlib.suppress(TypeError):
                inspect.signature(app).bind(*range(count))
                return (
                    count == 3
                    or inspect.iscoroutinefunction(app)
                    or inspect.iscoroutinefunction(app.__call__)
                )
    raise UserError(f"{app!r} is neither an ASGI nor a WSGI app: if it makes one, end the app key with ()")


def _with_lifespan(app: Any) -> Any:
    """As servers do, take an app that rejects the lifespan scope, as Django does, to need no start-up."""

    async def tolerant(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "lifespan":
            await app(scope, receive, send)
            return
        has_listened = False

        async def noting() -> Any:
            nonlocal has_listened
            has_listened = True
            return await receive()

        try:
            await app(scope, noting, send)
        except Exception:
            if has_listened:
                raise
        if not has_listened:
            for _ in range(2):
                await send({"type": f"{(await receive())['type']}.complete"})

    return tolerant


@contextlib.asynccontextmanager
async def _lifespan(app: Any) -> AsyncIterator[dict[str, Any]]:
    """Run the app's start-up and shutdown around the block, and give its state."""
    import anyio

    tell, told = anyio.create_memory_object_stream[Any](2)
    answer, answers = anyio.create_memory_object_stream[Any](2)
    state: dict[str, Any] = {}
    errors: list[Exception] = []

    async def live() -> None:
        with answer:
            try:
                await app(
                    {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state},
                    told.receive,
                    answer.send,
                )
            except Exception as error:
                errors.append(error)

    async def step(name: str) -> None:
        await tell.send({"type": f"lifespan.{name}"})
        async for message in answers:
            if message["type"] == "lifespan.startup.complete":
                return
            if message["type"].endswith(".failed"):
                await anyio.sleep(0)  # Most apps go on to raise the error itself.
                errors.append(RuntimeError(f"the app's {name} failed: {message.get('message', '')}"))
                break
        if errors:
            raise errors[0]

    # Not a task group: pytest-asyncio sets a fixture up in one task and tears it down in another.
    task = _spawn(live)
    with tell, told, answers:
        await step("startup")
        try:
            yield state
        finally:
            await step("shutdown")
            del task


def _spawn(function: Any) -> object:
    import asyncio

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return sys.modules["trio"].lowlevel.spawn_system_task(function)
    return loop.create_task(function())


async def _call_in_thread(httpx: Any, transport: Any, request: Any) -> Any:
    import anyio.to_thread

    def call() -> Any:
        with contextlib.closing(transport.handle_request(request)) as response:
            body = httpx.ByteStream(b"".join(response.iter_raw()))
            return httpx.Response(response.status_code, headers=response.headers, stream=body)

    return await anyio.to_thread.run_sync(call)
