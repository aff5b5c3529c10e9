"""Checks that GitHub workflows pin their actions and name sessions that exist."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nox_layers.kinds._validating import Judge, Validator

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch


class ActionsCheck(Validator):
    name = "actions"
    subject = "workflow in .github/workflows"

    def wants(self, name: str) -> bool:
        from nox_layers.validators.actions import is_workflow

        return is_workflow(name)

    def judge(self, launch: Launch) -> Judge:
        from nox_layers.validators.actions import check_workflow
        from nox_layers.validators.commands import Sessions

        sessions = Sessions(launch.session_names)
        return lambda name: check_workflow(launch.layer.folder / name, launch.project.root, sessions)


KIND = ActionsCheck()
