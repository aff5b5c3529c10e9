"""The pytest plugin, which runs inside a layer's virtualenv. Under plain pytest it adds only fixtures.

PYTEST_DONT_REWRITE: we are imported before pytest, which would otherwise warn.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # Importing pytest is left until here, because start-up modules live in this package too.
    from nox_layers.plugin import loading

    loading.install(parser, pluginmanager)
