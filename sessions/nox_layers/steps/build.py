"""Runs a layer's ``build`` commands, unless their inputs are as the last build left them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.steps import Proceed, Step

if TYPE_CHECKING:
    from argparse import ArgumentParser

    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch


class BuildStep(Step):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--no-build", action="store_true", help="skip the layer's build steps")

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if launch.layer.keys.build and not launch.request.options.get("no_build"):
            from nox_layers.steps.building import build

            build(launch)
        return proceed(launch)


STEP = BuildStep()
