"""Points pytest-playwright at the project's browser and the worker's server, and watches each test."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Generator
from typing import Any

import pytest
from playwright.sync_api import Playwright

from nox_layers.errors import nearest
from nox_layers.plugin import failures, process
from nox_layers.plugin.browser import event_loop, patches, visits
from nox_layers.plugin.fixtures import server
from nox_layers.system.processes import favour_throughput

_BROWSER_FIXTURES = {"playwright", "browser", "context", "page"}
_WAY_OUT = (
    "If it is intended, call web_sockets.expect_error(), or set websocket.strict = false for the layer."
)


def _options() -> dict[str, Any]:
    return process.options(__name__)


def begin(name: str, options: dict[str, Any]) -> None:
    # A test, its driver, its server and the browser's many threads wake one another all the time.
    if not options["headed"]:
        favour_throughput()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    # It holds only a base_url fixture, which would be registered after ours and hide it.
    pluginmanager.set_blocked("playwright-base-url")


def pytest_configure(config: pytest.Config) -> None:
    assert process.settings
    option, options = config.option, _options()
    patches.install()
    if not hasattr(option, "browser"):
        return
    if options["is_chosen"] or not option.browser:
        option.browser = [options["browser"]]
    option.device = options["device"] or option.device
    if option.output == "test-results":
        option.output = os.path.join(process.settings.folder, "playwright")


@pytest.fixture(scope="session")
def delete_output_dir() -> None:
    """In place of pytest-playwright's, with which every worker that starts empties the output folder."""


@pytest.fixture(scope="session")
def base_url(pytestconfig: pytest.Config) -> str | None:
    """The app's address; with no server of ours, the one that the suite configures."""
    if url := server.current_url() or pytestconfig.getoption("base_url", None):
        return url
    with contextlib.suppress(ValueError):  # No plugin declares the setting.
        return pytestconfig.getini("base_url") or None
    return None


@pytest.fixture(scope="session")
def device(request: pytest.FixtureRequest, playwright: Playwright) -> str | None:
    name: str | None = request.config.getoption("--device")
    if name and name not in playwright.devices:
        failures.give_up(
            request.session, f"{name!r} is not a device of Playwright. {nearest(name, playwright.devices)}"
        )
    return name


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    event_loop.restore()
    visits.current = visits.Visit(item.nodeid, _options())
    if _BROWSER_FIXTURES.isdisjoint(getattr(item, "fixturenames", ())):
        event_loop.release()
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request: Any) -> Generator[None, None, None]:
    # pytest reports a failed teardown only after the rest of it has closed the pages.
    add = request.addfinalizer
    request.addfinalizer = lambda finalizer: add(_watched(finalizer))
    yield


def _watched(finalizer: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        __tracebackhide__ = True
        try:
            finalizer()
        except (Exception, pytest.fail.Exception):
            if visits.current:
                visits.current.fail()
            raise

    return run


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call() -> Generator[None, Any, None]:
    app = server.current()
    restarts = app.restarts if app else 0
    visit = visits.current
    assert visit
    visit.in_body = True
    outcome = yield
    visit.in_body = False
    if outcome.excinfo:
        return
    if problems := visit.sockets.problems(server_restarted=bool(app and app.restarts > restarts)):
        lines = ["The strict WebSocket check failed:", *(f"  {text}" for text in problems[:20]), _WAY_OUT]
        outcome.force_exception(pytest.fail.Exception("\n".join(lines), pytrace=False))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    if (visit := visits.current) is None:
        return
    if report.failed:
        visit.fail()
        failures.show_end(report, "Browser console", "\n".join(visit.console))
    if report.when == "teardown":
        visit.finish()
        visits.current = None
