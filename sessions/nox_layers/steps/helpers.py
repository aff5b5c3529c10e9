"""Gives a layer the helpers that it asks for: its login, the mock agent, and new contracts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import msgspec

from nox_layers import system
from nox_layers.config.model import Table
from nox_layers.steps import Step

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Record
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch

Reference = Annotated[str, msgspec.Meta(pattern=r"^.+:\w+$")]


class Events(Table, frozen=True):
    #: The path of the app's server-sent events.
    url: str
    #: For an event's name, the ``function(client, event)`` that answers it.
    on: dict[str, Reference] = {}


class HelperKeys(Table, frozen=True):
    #: The project's ``function(client)`` that logs in, as "module:name" or "file.py:name".
    login: Reference | None = None
    #: The localStorage key under which the app's pages keep the token.
    login_storage_key: str | None = None
    #: What ``api_client`` listens to.
    events: Events | None = None


class Helpers(Step):
    keys = HelperKeys

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--update-contracts", action="store_true", help="pin the shapes that tests see now"
        )

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        layer, keys = launch.layer, launch.layer.options(HelperKeys)
        if launch.request.options.get("update_contracts"):
            from nox_layers.testing.contracts import UPDATE_VARIABLE

            launch.env[UPDATE_VARIABLE] = "1"
        served = bool({"e2e", "server"} & {*layer.kinds})
        if keys.login or keys.events or served or layer.keys.paid:
            about = {"folder": str(layer.folder), "served": served, "paid": layer.keys.paid}
            launch.plugins["nox_layers.plugin.app.login"] = msgspec.to_builtins(keys) | about
        if not system.HAS_SHELL_SCRIPTS or "{mock_agent}" in repr((layer.keys, layer.other_keys)):
            from nox_layers.fakes import launcher

            path = launcher.mock_agent_path(launch.cache)
            launch.placeholders["mock_agent"] = launch.env[launcher.VARIABLE] = path
        return proceed(launch)


STEP = Helpers()
