"""What tests import. Each name loads on first use, and needs only the standard library."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nox_layers.fakes.agent import FakeAgent as FakeAgent
    from nox_layers.fakes.anthropic import FakeAnthropic as FakeAnthropic
    from nox_layers.fakes.host.conformance import assert_conforms as assert_conforms
    from nox_layers.fakes.host.harness import PluginHarness as PluginHarness
    from nox_layers.fakes.scenario import Scenario as Scenario
    from nox_layers.testing.contracts import assert_contract as assert_contract
    from nox_layers.testing.events import EventListener as EventListener
    from nox_layers.testing.guards import forbid as forbid
    from nox_layers.testing.logs import tag_logs as tag_logs
    from nox_layers.testing.site import StubSite as StubSite
    from nox_layers.testing.typescript import assert_matches_typescript as assert_matches_typescript
    from nox_layers.testing.variables import credentials as credentials
    from nox_layers.testing.variables import secret as secret
    from nox_layers.testing.waiting import poll as poll

_MODULES = {
    "EventListener": "testing.events",
    "FakeAgent": "fakes.agent",
    "FakeAnthropic": "fakes.anthropic",
    "PluginHarness": "fakes.host.harness",
    "Scenario": "fakes.scenario",
    "StubSite": "testing.site",
    "assert_conforms": "fakes.host.conformance",
    "assert_contract": "testing.contracts",
    "assert_matches_typescript": "testing.typescript",
    "credentials": "testing.variables",
    "forbid": "testing.guards",
    "poll": "testing.waiting",
    "secret": "testing.variables",
    "tag_logs": "testing.logs",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"nox_layers.{_MODULES[name]}"), name)
