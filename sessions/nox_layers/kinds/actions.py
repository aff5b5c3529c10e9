"""Checks that GitHub workflows pin their actions and name sessions that exist."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from nox_layers.config.model import Layer, Table
from nox_layers.kinds._validating import Judge, Validator
from nox_layers.words import count

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class ActionsKeys(Table, frozen=True):
    #: Whether an action that is not pinned to a commit fails the layer. Unset: when the layer is named.
    require_pins: bool | None = None


class ActionsCheck(Validator):
    name = "actions"
    keys = ActionsKeys
    subject = "workflow in .github/workflows"

    def wants(self, name: str) -> bool:
        from nox_layers.validators.actions import is_workflow

        return is_workflow(name)

    def judge(self, launch: Launch) -> Judge:
        from nox_layers.evidence.records import Finding
        from nox_layers.validators.actions import Unpinned, check_workflow
        from nox_layers.validators.commands import Sessions

        layer, sessions = launch.layer, Sessions(launch.session_names)
        chosen = layer.options(ActionsKeys).require_pins
        required = launch.job.named if chosen is None else chosen
        if chosen is None and not required and (unpinned := self.count_unpinned(layer)):
            text = f"{count(unpinned, 'action')} not pinned to a commit: see nox -s {layer.name}"
            launch.findings.append(Finding("unpinned", f"{text}, or set the layer's require-pins"))
        return lambda name: (
            problem
            for problem in check_workflow(layer.folder / name, launch.project.root, sessions)
            if required or not isinstance(problem, Unpinned)
        )

    def count_unpinned(self, layer: Layer) -> int:
        from nox_layers.validators.actions import Unpinned, check_workflow
        from nox_layers.validators.commands import Sessions
        from nox_layers.validators.problems import Malformed

        found = 0
        for name in self.files(layer):
            with contextlib.suppress(Malformed):
                problems = check_workflow(layer.folder / name, layer.folder, Sessions([]))
                found += sum(isinstance(problem, Unpinned) for problem in problems)
        return found


KIND = ActionsCheck()
