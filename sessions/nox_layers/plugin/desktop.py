"""Keeps a desktop layer's program running under its tests, and saves what it showed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin import process
from nox_layers.plugin.reporting import keep, plainly, watch_for_failure
from nox_layers.services.desktop import Desktop, Program


@pytest.fixture(scope="session", autouse=True)
def _nox_layers_program(request: pytest.FixtureRequest) -> Iterator[Desktop]:
    assert process.settings
    program = Program(**process.options(__name__))
    program.command = [protocol.fill(word, process.placeholders) for word in program.command]
    desktop = Desktop(program, os.environ, Path(process.settings.folder, f"program-{process.name}.log"))
    try:
        with plainly():
            try:
                desktop.restart()
            except UserError as error:
                request.session.shouldfail = str(error).splitlines()[0]
                raise
            finally:
                _photograph(desktop, "the program as it started", "start")
        yield desktop
    finally:
        desktop.stop()


@pytest.fixture(autouse=True)
def _nox_layers_desktop(request: pytest.FixtureRequest, _nox_layers_program: Desktop) -> Iterator[Desktop]:
    desktop, failed = _nox_layers_program, watch_for_failure(request)
    if not desktop.running:
        with plainly():
            desktop.restart()
    pid, window = desktop.pid, desktop.window
    yield desktop
    crash = desktop.crash()
    if crash or failed():
        _photograph(desktop, "the program as the test ended", request.node.name)
        print(desktop.log(), end="")
    # The next test must not inherit a failed test's dialogs, or the settings of a restart.
    if failed() or not desktop.running or desktop.pid != pid:
        desktop.stop()
    else:
        desktop.window = window
        desktop.forget_log()
    if crash:
        pytest.fail(f"{crash}\nIf the test means it to end, call desktop.wait_for_exit().", pytrace=False)


def _photograph(desktop: Desktop, text: str, name: str) -> None:
    if png := desktop.evidence():
        keep("screenshot", text, f"{name}.png", png, quiet=False)
