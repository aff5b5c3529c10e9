"""Gives each worker an app server, and each test that server as it was seeded."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from nox_layers.errors import UserError
from nox_layers.plugin import failures, process, tracing
from nox_layers.plugin.app.server import AppServer
from nox_layers.services.app.server import ServerOptions

_FRESH = "_nox_layers_fresh_app"
#: Session fixtures from these modules never use the server, so the browser starts while the server does.
_INDEPENDENT = ("pytest_playwright", "pytest_asyncio", "_pytest", "nox_layers.plugin.browser")
_SERVED = pytest.StashKey[bool]()
_FAILED = pytest.StashKey[bool]()

server: AppServer | None = None


def begin(name: str, options: dict[str, Any]) -> None:
    global server
    server = AppServer(ServerOptions(**options))
    process.at_end(server.close)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    assert server
    # `changed` gives a process to whichever fixture is being set up as it starts, so there it waits for ours.
    if tracing.LOG_VARIABLE not in os.environ:
        server.boot()
    server.scopes[:] = [item.addfinalizer]
    item.stash[_SERVED] = item.stash[_FAILED] = False
    names = getattr(item, "fixturenames", None)
    if names is None:
        _freshen(item)
    elif _FRESH not in names:
        # Not autouse, which would put it after the project's session fixtures.
        first = next(
            (index for index, name in enumerate(names) if not _is_independent(item, name)), len(names)
        )
        names.insert(first, _FRESH)


def _is_independent(item: Any, name: str) -> bool:
    definitions = item._fixtureinfo.name2fixturedefs.get(name)
    if not definitions:
        return False
    return bool(
        definitions[-1].scope == "session" and definitions[-1].func.__module__.startswith(_INDEPENDENT)
    )


@pytest.fixture(scope="session")
def _nox_layers_app() -> None:
    assert server
    server.boot().exception()  # Waits. The test's own fixture reports a failure.


@pytest.fixture(name=_FRESH)
def fresh_app(request: pytest.FixtureRequest, _nox_layers_app: None) -> None:
    _freshen(request.node)


def _freshen(item: pytest.Item) -> None:
    assert server
    try:
        server.freshen()
    except UserError as error:
        server.keeps_log = True
        if server.app.log:
            failures.announce("server-log", "The server's whole log", server.app.log.path)
        failures.give_up(item.session, str(error))
    item.stash[_SERVED] = True


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, None, None]:
    assert server
    server.scopes.append(request.addfinalizer)
    yield
    server.scopes.pop()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    if server is None or not item.stash.get(_SERVED, False):
        return
    if report.failed:
        item.stash[_FAILED] = True
        failures.show_end(report, "App server", server.log())
    if report.when == "teardown":
        if not server.app.running:
            process.finding("server", "The app server ended during this test")
        if item.stash[_FAILED]:
            failures.keep_text(item.nodeid, "server-log", "The server's log during the test", server.log())
