"""Runs the project's linters."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.reading import read_ini, table
from nox_layers.kinds._checking import Check, code_folders
from nox_layers.tree import list_files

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
            return ["pylint", "--recursive=y", *(code_folders(declared) or _with_python(launch.layer.folder))]
        return ["lint-imports"]


def _excluded_from_flake8(folder: Path) -> list[str]:
    sections = (table(read_ini(folder / name), "flake8") for name in ("setup.cfg", "tox.ini", ".flake8"))
    settings = next(filter(None, sections), {})
    listed: str = settings.get("extend-exclude") or settings.get("extend_exclude", "")
    return listed.replace(",", " ").split()


def _with_python(folder: Path) -> list[str]:
    """In place of ".", from which pylint would walk into virtualenvs."""
    return sorted({name.partition("/")[0] for name in list_files(folder) if name.endswith(".py")})


KIND = Lint()
