"""Formats the code; in a meta-session, only checks it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.config.declarations import Declarations
from nox_layers.config.model import Command, Table
from nox_layers.kinds._checking import Check
from nox_layers.plan.model import Gate, Job, Request
from nox_layers.steps import Proceed

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch


class FmtKeys(Table, frozen=True):
    check_command: Command | None = None


class Fmt(Check):
    name = "fmt"
    keys = FmtKeys

    def gate(self, job: Job, request: Request) -> Gate | None:
        if _only_checks(request) and job.layer.keys.command and not job.layer.options(FmtKeys).check_command:
            return Gate("its command may write, and here it must only check", "set the layer's check-command")
        return None

    def command(self, tool: str, launch: Launch, declared: Declarations) -> list[str]:
        command = ["ruff", "format"] if tool == "ruff" else [tool, "."]
        return [*command, "--check"] if _only_checks(launch.request) else command

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        if not _only_checks(launch.request):
            return super().run(launch, proceed)
        launch.command = launch.layer.options(FmtKeys).check_command
        record = super().run(launch, proceed)
        if record.status == "failed":
            record.remedy = f"nox -s {launch.layer.name} formats the code"
        return record


def _only_checks(request: Request) -> bool:
    # A CI job that reformats its own checkout could never fail.
    return request.meta or request.strict


KIND = Fmt()
