"""What to configure when a layer failed because a module or a plugin is missing."""

import json
import os
import re
from pathlib import Path

from nox_layers.config.declarations import Declarations
from nox_layers.config.dependencies import declared_in
from nox_layers.config.model import SECTION, Layer
from nox_layers.environments.recipe import Recipe
from nox_layers.evidence.records import Record
from nox_layers.evidence.scrubbing import OUTPUT


def remedy_for_import(record: Record, layer: Layer, recipe: Recipe) -> str | None:
    log = Path(record.folder or "", OUTPUT)
    output = log.read_bytes() if record.folder and log.is_file() else b""
    where = f"under [{SECTION}.layers.{layer.name}]"
    if layer.runs_pytest and re.search(rb"settings are not configured|AppRegistryNotReady", output):
        return (
            "Django was not set up: configure pytest-django, or run Django's own runner with "
            f'command = ["python", "manage.py", "test"] {where}'
        )
    if layer.runs_pytest and (unknown := re.search(rb"unrecognized arguments: (--[\w-]+)", output)):
        return (
            f"pytest does not know {unknown[1].decode()}: if a plugin defines it, "
            f"add that to the tests' dependencies, or to packages {where}"
        )
    if not (missing := re.search(rb"Error: No module named '(\w+)'", output)):
        return None
    module = missing[1].decode()
    if (layer.folder / f"{module}.py").is_file() or next((layer.folder / module).rglob("*.py"), None):
        # `python -m pytest` puts the working folder on the path, and the pytest program does not.
        key = 'args = ["-o", "pythonpath=."]' if layer.runs_pytest else 'env = { PYTHONPATH = "." }'
        return f"{module} is not on the path: set {key} {where}"
    holder = declared_in(Declarations(Path(recipe.folder)), module)

    def from_cwd(files: list[str]) -> list[str]:
        return [Path(os.path.relpath(Path(recipe.folder, file), layer.folder)).as_posix() for file in files]

    for key, present, wanted in (
        ("dependency-groups", [*recipe.groups, *recipe.workspace_groups], holder.groups),
        ("extras", recipe.extras, holder.extras),
        ("requirements", from_cwd(recipe.requirements), from_cwd(holder.requirements)),
    ):
        if set(wanted) - set(present):
            return f"{module} is not installed: set {key} = {json.dumps([*present, *wanted])} {where}"
    return f"{module} is not installed: add its package to the tests' dependencies, or to packages {where}"
