"""Registers our fixtures, and under nox the modules that the layer's settings name."""

from __future__ import annotations

import atexit
import importlib
import os
import pkgutil
import sys
import types
from collections.abc import Generator

import pytest

from nox_layers import protocol
from nox_layers.plugin import fixtures, process

_MARKERS = {
    "network": "may reach any host",
    "serial": "runs with no other test beside it",
    "always_run": "has inputs that cannot be traced, so `changed` always runs it",
}
#: The names that make a marker a layer. Plain pytest must know them too, for --strict-markers.
LAYER_MARKERS = (
    *("unit", "workflow", "integration", "functional", "postgres", "e2e", "containers", "desktop"),
    *("linux", "macos", "windows", "network", "ai", "live", "llm"),
)


def install(parser: pytest.Parser, manager: pytest.PytestPluginManager) -> None:
    parser.getgroup("nox-layers").addoption(
        protocol.SETTINGS_OPTION, metavar="FILE", help="set by nox-layers when it runs a layer"
    )
    # Of two fixtures with one name the later wins, so only earlier plugins need us to step aside.
    taken = {
        name for plugin in manager.get_plugins() if _is_third_party(plugin) for name in _fixtures(plugin)
    }
    for found in pkgutil.iter_modules(fixtures.__path__):
        module = importlib.import_module(f"{fixtures.__name__}.{found.name}")
        hidden = {attribute for name, attribute in _fixtures(module).items() if name in taken}
        if hidden:
            whole, module = module, types.ModuleType(module.__name__)
            vars(module).update({key: value for key, value in vars(whole).items() if key not in hidden})
        manager.register(module)
    manager.register(sys.modules[__name__])


def _is_third_party(plugin: object) -> bool:
    return isinstance(plugin, types.ModuleType) and not plugin.__name__.startswith("_pytest.")


def _fixtures(module: object) -> dict[str, str]:
    """The attribute that holds each fixture, by the fixture's name."""
    found = {}
    for attribute, value in vars(module).items():
        if type(value).__name__ == "FixtureFunctionDefinition":  # pytest 8.4 and newer
            found[value.name] = attribute
        elif type(value) is types.FunctionType and (marker := getattr(value, "_pytestfixturefunction", None)):
            found[marker.name or attribute] = attribute
    return found


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    if file := early_config.known_args_namespace.nox_layers_settings:
        from nox_layers.plugin.picking import Picker
        from nox_layers.plugin.recording import Recorder

        if process.settings is None:
            atexit.register(process.end)
            process.begin(protocol.Settings.read(file), os.environ.get("PYTEST_XDIST_WORKER", process.MAIN))
        assert process.settings
        manager = early_config.pluginmanager
        manager.register(Picker(process.settings, early_config), "nox-layers-picker")
        manager.register(Recorder(process.settings), "nox-layers-recorder")
        for name in process.settings.plugins:
            if not manager.has_plugin(name):
                manager.register(importlib.import_module(name))
    yield


def pytest_configure(config: pytest.Config) -> None:
    claims = process.settings.claims if process.settings else []
    names = {name: name for name in LAYER_MARKERS} | {
        each.marker: each.layer for each in claims if each.marker
    }
    layers = {marker: f"belongs to the {layer} layer" for marker, layer in names.items()}
    for marker, meaning in {**layers, **_MARKERS}.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")
