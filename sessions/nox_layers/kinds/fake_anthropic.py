"""The fake-anthropic service: a fake Messages API that the layer's processes are pointed at."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nox_layers.config.model import Table
from nox_layers.errors import UserError
from nox_layers.kinds import Kind

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch


class FakeAnthropicKeys(Table, frozen=True):
    #: What the server plays. The fields keep their underscores, as in ``MOCK_CLI_SCENARIO``.
    scenario: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.scenario is not None:
            from nox_layers.fakes.scenario import Scenario

            try:
                Scenario(**self.scenario)
            except UserError as error:
                raise ValueError(str(error)) from None


class FakeAnthropicKind(Kind):
    name = "fake-anthropic"
    keys = FakeAnthropicKeys
    # It starts in a moment and needs nothing from the machine, so `fast` keeps its layers.
    is_service = False

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.plugin import fake_anthropic, isolation

        options = {"scenario": launch.layer.options(FakeAnthropicKeys).scenario}
        for name in fake_anthropic.DISPLACED:
            launch.env.pop(name, None)
        if launch.layer.runs_pytest:
            launch.plugins[fake_anthropic.__name__] = options | {"kept": list(launch.layer_env)}
            return proceed(launch)
        with fake_anthropic.serve(options) as server:
            launch.env |= server.env
            launch.placeholders |= fake_anthropic.placeholders(server)
            isolation.allow(launch.env, server.url)
            return proceed(launch)


KIND = FakeAnthropicKind()
