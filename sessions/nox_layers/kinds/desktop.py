"""Layers that test a program with a window."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Literal

from nox_layers import system
from nox_layers.config.model import Command, Layer, Table
from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.kinds import Kind
from nox_layers.plan.model import Gate, Job, Request

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps import Proceed
    from nox_layers.steps.launch import Launch


class DesktopKeys(Table, frozen=True):
    #: Launched before the tests. Without it, the layer only gets a display.
    program: Command | None = None
    #: The program is ready once a window has this in its title.
    window: str | None = None
    #: The program is ready once it has printed this.
    ready_text: str | None = None
    ready_timeout: str | float = "60s"
    #: "virtual" starts Xvfb even where there is a display.
    display: Literal["auto", "virtual"] = "auto"
    #: The size of a virtual display.
    screen: str = "1280x800"

    def __post_init__(self) -> None:
        parse_duration(self.ready_timeout)
        if self.program == []:
            raise ValueError('program is empty: write a command, such as ["python", "-m", "notes"]')
        if not re.fullmatch(r"[1-9]\d{1,3}x[1-9]\d{1,3}", self.screen):
            raise ValueError(
                f"screen is {self.screen!r}: write a width and a height below 10000, as in '1280x800'"
            )


class Desktop(Kind):
    name = "desktop"
    keys = DesktopKeys

    def gate(self, job: Job, request: Request) -> Gate | None:
        import shutil

        keys = job.layer.options(DesktopKeys)
        if keys.program and not job.layer.runs_pytest:
            raise UserError(
                f"{job.layer.name} has both `command` and `program`: let the command launch the program"
            )
        needed = {"Xvfb": _wants_virtual(job.layer), "xdotool": system.USES_X and keys.program}
        if missing := [tool for tool, is_needed in needed.items() if is_needed and not shutil.which(tool)]:
            packages = " ".join(missing).lower()
            return Gate(
                f"no {' or '.join(missing)} on PATH", f"install it (on Debian: apt-get install {packages})"
            )
        return None

    def packages(self, layer: Layer) -> list[str]:
        return ["pillow"] if layer.options(DesktopKeys).program else []

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.services.display import virtual_display

        keys, is_virtual = launch.layer.options(DesktopKeys), _wants_virtual(launch.layer)
        # Tests share one pointer and one keyboard focus.
        launch.steer_workers(limit=1)
        # Given the choice, toolkits would open their windows where X cannot see them.
        launch.env.pop("WAYLAND_DISPLAY", None)
        if keys.program:
            launch.plugins["nox_layers.plugin.desktop"] = {
                "command": keys.program,
                "cwd": str(launch.layer.folder),
                "window": keys.window,
                "ready_text": keys.ready_text,
                "timeout": parse_duration(keys.ready_timeout),
                "private_screen": is_virtual or bool(os.environ.get("CI")),
            }
        if not is_virtual:
            return proceed(launch)
        with virtual_display(launch.env, launch.folder / "display.log", keys.screen) as variables:
            launch.env |= variables
            return proceed(launch)


def _wants_virtual(layer: Layer) -> bool:

    has_display = layer.keys.env.get("DISPLAY") or os.environ.get("DISPLAY")
    return system.USES_X and (layer.options(DesktopKeys).display == "virtual" or not has_display)


KIND = Desktop()
