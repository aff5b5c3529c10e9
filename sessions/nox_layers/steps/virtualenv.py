"""Brings the layer's virtualenv in step, and runs the rest inside it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from nox_layers.config.model import Layer
from nox_layers.steps import Proceed, Step

if TYPE_CHECKING:
    from nox_layers.evidence.records import Record
    from nox_layers.steps.launch import Launch


class VirtualenvStep(Step):
    def packages(self, layer: Layer) -> list[str]:
        return ["pytest"] if layer.runs_pytest else []

    def run(self, launch: Launch, proceed: Proceed) -> Record:
        from nox_layers.environments.installing import source_folders
        from nox_layers.environments.uv import matches_version
        from nox_layers.environments.virtualenv import OwnVirtualenv

        virtualenv, flags = launch.virtualenv, launch.flags
        if gate := virtualenv.gate(download=flags.download_python):
            return launch.record("gated", gate.reason, gate.remedy)
        with virtualenv.in_use(install=not flags.no_install, recreate=flags.recreate):
            launch.env |= virtualenv.variables()
            if not isinstance(virtualenv, OwnVirtualenv):
                return proceed(launch)
            recipe = virtualenv.recipe
            if recipe.install == "wheel":
                from nox_layers.plugin import wheel

                options = launch.plugins[wheel.__name__] = {
                    "modules": virtualenv.wheel_modules(),
                    "sources": source_folders(Path(recipe.folder)),
                    "prefix": str(virtualenv.folder),
                }
                launch.env[wheel.VARIABLE] = json.dumps(options)
                launch.startup.append(wheel.__name__)
            record = proceed(launch)
        ran = record.versions.get("python")
        if recipe.python and ran and matches_version(recipe.python, ran) is False:
            record.status, record.reason = "failed", f"Python {recipe.python} was asked for, but {ran} ran"
            record.remedy = "recreate the virtualenv: add --reuse-venv=never"
        elif record.status in ("failed", "incomplete") and not (record.remedy and record.counts.passed):
            from nox_layers.environments.missing import remedy_for_import

            record.remedy = remedy_for_import(record, launch.layer, recipe) or record.remedy
        return record


STEP = VirtualenvStep()
