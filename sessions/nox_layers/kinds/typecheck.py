"""Runs the project's type checker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.reading import read_ini, table
from nox_layers.kinds._checking import Check, code_folders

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
        return ["mypy"] if told else ["mypy", *(code_folders(declared) or ["."])]


KIND = Typecheck()
