"""The fake-anthropic service in a test process. Each worker has its own, so scripts and logs never mix."""

from __future__ import annotations

from typing import Any

from nox_layers.fakes.anthropic import FakeAnthropic
from nox_layers.fakes.scenario import Scenario
from nox_layers.plugin import process

#: Variables that would send a client, or a real credential, somewhere else.
DISPLACED = (
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)

server: FakeAnthropic | None = None


def serve(options: dict[str, Any]) -> FakeAnthropic:
    return FakeAnthropic(scenario=None if options["scenario"] is None else Scenario(**options["scenario"]))


def placeholders(served: FakeAnthropic) -> dict[str, str]:
    return {"fake-anthropic.url": served.url, "fake-anthropic.port": str(served.port)}


def begin(name: str, options: dict[str, Any]) -> None:
    global server
    server = serve(options)
    process.at_end(server.close)
    variables = {key: value for key, value in server.env.items() if key not in options["kept"]}
    process.export(variables, placeholders(server))
    # The rest is the same for every worker, so reading it is no reason not to fork.
    process.per_worker_variables.difference_update(variables.keys() - {"ANTHROPIC_BASE_URL"})


def pytest_runtest_logstart() -> None:
    if server:
        server.reset()
