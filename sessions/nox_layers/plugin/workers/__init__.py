"""Runs a layer's tests in parallel. nox's process imports this package too, so it does not import pytest.

The main process collects as plain pytest does. Only then does it choose: to run the tests itself,
or to become xdist's controller, over forks of itself or, where that is unsafe, over new processes.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import pytest


def begin(name: str, options: dict[str, Any]) -> None:
    from nox_layers.plugin import process
    from nox_layers.plugin.workers import holdings, reads

    holdings.remember()
    if name == process.MAIN:
        reads.watch.start()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    from nox_layers.plugin.workers.director import Director

    pluginmanager.register(Director(), "nox-layers-director")
