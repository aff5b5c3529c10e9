"""Enters an async context on the test's own event loop, whichever plugin runs that loop.

An async fixture belongs to one plugin and one loop scope, and projects often have both plugins
installed. So ours are plain fixtures, each of which asks for the hidden async one that suits the test.
"""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import pytest

from nox_layers.errors import UserError

_NAMES = ("async_client", "async_engine", "async_db_session")
_SCOPES = ("function", "class", "module", "package", "session")
_PENDING = pytest.StashKey[AbstractAsyncContextManager[Any]]()


def register(config: pytest.Config) -> None:
    makers: dict[str, Callable[..., Any]] = {}
    if "anyio.pytest_plugin" in sys.modules:
        makers["anyio"] = pytest.fixture
    if config.pluginmanager.has_plugin("asyncio") or config.pluginmanager.has_plugin("pytest_asyncio.plugin"):
        fixture = sys.modules["pytest_asyncio"].fixture
        has_scopes = "loop_scope" in inspect.signature(fixture).parameters
        makers |= {scope: fixture(loop_scope=scope) if has_scopes else fixture for scope in _SCOPES}
    if makers:
        module = types.ModuleType(f"{__name__}.hidden")
        for name in _NAMES:
            for loop, maker in makers.items():
                setattr(module, f"_nox_layers_{name}_{loop}", maker(_new_fixture()))
        config.pluginmanager.register(module)


def enter(request: pytest.FixtureRequest, context: AbstractAsyncContextManager[Any]) -> Any:
    """The value of ``context``, which is left when the fixture that asks is torn down."""
    loop = _loop(request)
    request.node.stash[_PENDING] = context
    return request.getfixturevalue(f"_nox_layers_{request.fixturename}_{loop}")


def _loop(request: pytest.FixtureRequest) -> str:
    marker = request.node.get_closest_marker("asyncio")
    if marker and "pytest_asyncio" in sys.modules:
        try:
            usual = request.config.getini("asyncio_default_test_loop_scope")
        except ValueError:  # Before pytest-asyncio 0.26.
            usual = None
        return str(marker.kwargs.get("loop_scope") or marker.kwargs.get("scope") or usual or "function")
    if "anyio_backend" in request.fixturenames:
        return "anyio"
    raise UserError(
        f"{request.fixturename} needs an async test: mark it with @pytest.mark.anyio, "
        "or install pytest-asyncio and mark it with @pytest.mark.asyncio"
    )


def _new_fixture() -> Callable[..., AsyncIterator[Any]]:
    async def entered(request: pytest.FixtureRequest) -> AsyncIterator[Any]:
        async with request.node.stash[_PENDING] as value:
            del request.node.stash[_PENDING]
            yield value

    return entered
