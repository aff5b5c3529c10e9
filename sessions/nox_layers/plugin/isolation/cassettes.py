"""Gives tests their cassettes, and fails those that missed. Loaded only for a suite that has some."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from nox_layers import system
from nox_layers.errors import UserError, nearest
from nox_layers.plugin import isolation, process
from nox_layers.plugin.isolation import guard, hosts, libraries, policy
from nox_layers.plugin.isolation.cassette_paths import cassette_path, given_name, is_ours
from nox_layers.plugin.isolation.credentials import SECRET_NAMES
from nox_layers.plugin.isolation.hooks import reaching
from nox_layers.system.files import locked

if TYPE_CHECKING:
    from nox_layers.fakes.cassettes.cassette import Cassette

FIXTURE = "_nox_layers_cassette"
_OPTIONS = ("ignore", "match_body", "repeat", "scrub")
_CASSETTE = pytest.StashKey["Cassette"]()
_FAILED = pytest.StashKey[bool]()


def attach(items: list[pytest.Item]) -> None:
    """Give a cassette to each test that is marked or has a file, and under ``--record`` to every test."""
    recording = process.options(__name__).get("record")
    # Files that the project's own vcrpy set-up plays are not ours to play.
    ours_only = process.settings is None or sys.modules.get("vcr") is not None
    for item in items:
        if not isinstance(item, pytest.Function) or FIXTURE in item.fixturenames:
            continue
        if not item.get_closest_marker("cassette"):
            if item.get_closest_marker("network") or item.get_closest_marker("vcr"):
                continue
            path = cassette_path(item)
            if not (is_ours(path) or not ours_only if path.exists() else recording):
                continue
        # After the fixtures that outlive the test: their requests belong to no one test.
        definitions = item._fixtureinfo.name2fixturedefs
        wide = [
            name
            for name in item.fixturenames
            if name in definitions and definitions[name][-1].scope != "function"
        ]
        item.fixturenames = [*wide, FIXTURE, *(name for name in item.fixturenames if name not in wide)]


@contextlib.contextmanager
def playing(item: pytest.Item, asked_for: bool) -> Iterator[Cassette]:
    try:
        libraries.require("cassettes", "vcr")
    except UserError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    from nox_layers.fakes.cassettes.clients import intercepting
    from nox_layers.fakes.cassettes.messages import CassetteError

    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(sys.modules[__name__])
    try:
        with contextlib.ExitStack() as stack:
            cassette = item.stash[_CASSETTE] = _make(item, asked_for, stack)
            if asked_for or cassette.recording:
                cassette.load()
            with intercepting(cassette):
                yield cassette
        if cassette.recording:
            _save(item, cassette)
        if process.options(f"{isolation.__name__}.unused") and not cassette.requests:
            _report_idle(item, cassette)
    except CassetteError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _make(item: pytest.Item, asked_for: bool, stack: contextlib.ExitStack) -> Cassette:
    from nox_layers.fakes.cassettes.cassette import Cassette
    from nox_layers.fakes.cassettes.scrubbing import Scrubber

    marker = item.get_closest_marker("cassette")
    options: dict[str, Any] = dict(marker.kwargs) if marker else {}
    for name, value in options.items():
        if name not in _OPTIONS:
            pytest.fail(
                f"the cassette marker has no option {name!r}. {nearest(name, _OPTIONS)}", pytrace=False
            )
        options[name] = [value] if isinstance(value, str) else value
    run = process.options(__name__)
    secret_names = SECRET_NAMES | {name.upper() for name in run.get("secrets", ())}
    secrets = [os.environ[name] for name in os.environ if name.upper() in secret_names] if run else []
    opened = False

    def open_the_web(url: str) -> None:
        """Servers on this machine stay under the guard, and so does all that is not HTTP."""
        nonlocal opened
        host, port = hosts.url_address(url)
        if host and policy.is_local(host):
            return
        if not opened or not policy.listed().has(hosts.OUTSIDE, port):
            opened = True
            stack.enter_context(reaching(*hosts.outside(os.environ, 80, 443, port or 443)))

    return Cassette(
        cassette_path(item),
        recording=bool(run.get("record")),
        scrubber=Scrubber(secrets, options.pop("scrub", ())),
        is_live=lambda url: _is_live(url, asked_for),
        on_record=open_the_web,
        **options,
    )


def _is_live(url: str, asked_for: bool) -> bool:
    """The layer's services are really called; so are a test's own servers, unless it asked for a cassette."""
    host, port = hosts.url_address(url)
    if not host:  # aiohttp gives only the path under a session's base_url.
        return False
    if policy.listed(isolation.SERVICES_VARIABLE).has(host, port):
        return True
    return (
        not asked_for and policy.is_local(host) and not (guard.variables and policy.is_old(host, port or 0))
    )


def _save(item: pytest.Item, cassette: Cassette) -> None:
    shown = os.path.relpath(cassette.path, item.config.rootpath)
    if item.stash.get(_FAILED, False) and cassette.path.exists():
        process.finding("cassette", f"{shown} was not replaced, because its test failed")
        return
    shared = given_name(item) is not None
    lock = Path(guard.variables[isolation.FOLDER_VARIABLE], "cassettes.lock")
    # Any other lock needs a library that a layer may lack.
    with locked(lock) if shared and system.HAS_FLOCK else contextlib.nullcontext():
        if cassette.save(shared=shared):
            process.finding("cassette", f"recorded {shown}", quiet=True)


def _report_idle(item: pytest.Item, cassette: Cassette) -> None:
    if cassette.path.exists() and not given_name(item) and not item.stash.get(_FAILED, False):
        process.finding("unused-cassette", os.path.relpath(cassette.path, item.config.rootpath))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if (cassette := item.stash.get(_CASSETTE, None)) is None:
        return
    if cassette.problems:
        text = "\n\n".join(dict.fromkeys(cassette.problems))
        process.finding("cassette", cassette.problems[0].partition("\n")[0], quiet=True)
        # A traceback through the client would show its arguments, secrets included.
        report.outcome, report.longrepr = "failed", text
        vars(report).pop("wasxfail", None)
        cassette.problems.clear()
    if not report.passed:
        item.stash[_FAILED] = True
    if report.when == "teardown":
        del item.stash[_CASSETTE]
