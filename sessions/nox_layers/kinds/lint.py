"""Runs the project's linters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.kinds._checking import Check, code_folders

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class Lint(Check):
    name = "lint"

    def command(self, tool: str, launch: Launch, declared: Declarations) -> list[str]:
        return {
            # A project's own `fix = true` must not turn a meta-session's check into an edit.
            "ruff": [
                "ruff",
                "check",
                *(["--no-fix"] if launch.request.meta or launch.request.strict else []),
            ],
            "flake8": ["flake8", "--extend-exclude=.nox,.venv,venv"],
            "pylint": ["pylint", "--recursive=y", *code_folders(declared)],
            "import-linter": ["lint-imports"],
        }[tool]


KIND = Lint()
