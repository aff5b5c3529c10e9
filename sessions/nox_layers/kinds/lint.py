"""Runs the project's linters."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.reading import read_ini, table
from nox_layers.kinds._checking import Check, split_code

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class Lint(Check):
    name = "lint"

    def command(self, tool: str, launch: Launch, declared: Declarations) -> list[str]:
        if tool == "ruff":
            # A project's own `fix = true` must not turn a meta-session's check into an edit.
            return ["ruff", "check", *(["--no-fix"] if launch.request.meta or launch.request.strict else [])]
        if tool == "flake8":
            # The option replaces the project's own.
            excluded = [".nox", ".venv", "venv", *_excluded_from_flake8(launch.layer.folder)]
            return ["flake8", f"--extend-exclude={','.join(excluded)}"]
        if tool == "pylint":
            # From ".", pylint would walk into virtualenvs.
            return ["pylint", "--recursive=y", *split_code(launch.layer.folder)[0]]
        return ["lint-imports"]


def _excluded_from_flake8(folder: Path) -> list[str]:
    sections = (table(read_ini(folder / name), "flake8") for name in ("setup.cfg", "tox.ini", ".flake8"))
    settings = next(filter(None, sections), {})
    listed: str = settings.get("extend-exclude") or settings.get("extend_exclude", "")
    return listed.replace(",", " ").split()


KIND = Lint()
