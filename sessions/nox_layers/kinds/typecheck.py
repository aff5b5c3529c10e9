"""Runs the project's type checker."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.reading import read_ini, table
from nox_layers.kinds._checking import Check, split_code

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class Typecheck(Check):
    name = "typecheck"

    def command(self, tool: str, launch: Launch, declared: Declarations) -> list[str]:
        if tool != "mypy":
            return [tool, "check"] if tool in ("ty", "pyrefly") else [tool]
        files = (read_ini(declared.folder / name) for name in ("mypy.ini", ".mypy.ini", "setup.cfg"))
        keys = {key for settings in (declared.tool, *files) for key in table(settings, "mypy")}
        told = keys & {"files", "packages", "modules"} or any(
            (launch.layer.folder / a).exists() for a in launch.args
        )
        if told:
            return ["mypy"]
        # Naming the code instead would override the project's own `exclude`.
        others = "|".join(map(re.escape, split_code(launch.layer.folder)[1]))
        return ["mypy", ".", *([f"--exclude=^({others})(/|$)"] if others else [])]


KIND = Typecheck()
