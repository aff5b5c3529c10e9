"""Keeps a desktop layer's program running under its tests, and saves what it showed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from nox_layers import protocol
from nox_layers.errors import UserError
from nox_layers.plugin import failures, process
from nox_layers.plugin.reporting import plainly, watch_for_failure
from nox_layers.services.desktop import Desktop, Program


@pytest.fixture(scope="session", autouse=True)
def _nox_layers_program(request: pytest.FixtureRequest) -> Iterator[Desktop]:
    assert process.settings
    program = Program(**process.options(__name__))
    program.command = [protocol.fill(word, process.placeholders) for word in program.command]
    desktop = Desktop(program, os.environ, Path(process.settings.folder, f"program-{process.name}.log"))
    try:
        try:
            desktop.restart()
        except UserError as error:
            failures.give_up(request.session, str(error))
        finally:
            _photograph(desktop, "the program as it started", None)
        yield desktop
    finally:
        desktop.stop()
        desktop.output.close()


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
        _photograph(desktop, "the program as the test ended", request.node.nodeid)
        print(desktop.log(), end="")
    # The next test must not inherit a failed test's dialogs, or the settings of a restart.
    if failed() or not desktop.running or desktop.pid != pid:
        desktop.stop()
    else:
        desktop.window = window
        desktop.output.mark()
    if crash:
        pytest.fail(f"{crash}\nIf the test means it to end, call desktop.wait_for_exit().", pytrace=False)


def _photograph(desktop: Desktop, text: str, test: str | None) -> None:
    if png := desktop.evidence():
        assert process.settings
        start = Path(process.settings.folder, "start.png")
        path = failures.evidence_path(test, "screenshot.png") if test else start
        path.write_bytes(png)
        failures.announce("screenshot", text, path, quiet=False)
