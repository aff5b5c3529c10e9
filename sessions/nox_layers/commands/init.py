"""``nox-layers init``: writes the noxfile, and spells out in pyproject.toml what was found."""

import argparse
from pathlib import Path
from typing import Any

from nox_layers.config.discovery import PLAIN, WELL_KNOWN
from nox_layers.config.model import Layer, Project
from nox_layers.config.reading import read_text
from nox_layers.config.writing import add_to_layers
from nox_layers.environments.recipe import recipe_for
from nox_layers.kinds import Kinds
from nox_layers.plan.model import Job
from nox_layers.project import open_project

NOXFILE = "import nox_layers\n\nnox_layers.register()\n"


def main(args: list[str]) -> int:
    parser = argparse.ArgumentParser("nox-layers init", description="Set up the project in this folder.")
    parser.add_argument("--github", action="store_true", help="also write a GitHub Actions workflow")
    options = parser.parse_args(args)
    root, kinds = Path.cwd(), Kinds()
    project = open_project(root, kinds)
    tables = {
        name: _spelled_out(project, layer) for name, layer in project.layers.items() if not layer.configured
    }
    tables = {name: keys for name, keys in tables.items() if keys}

    noxfile = root / "noxfile.py"
    if not (noxfile.exists() or noxfile.is_symlink()):
        noxfile.write_text(NOXFILE, encoding="utf-8")
        print("wrote noxfile.py")
    elif "nox_layers" not in read_text(noxfile):
        print(f"noxfile.py is yours, so add these lines to it:\n\n{NOXFILE}")
    if add_to_layers(root / "pyproject.toml", tables):
        print(f"added to pyproject.toml: {', '.join(tables)}")
    if options.github:
        from nox_layers.commands.github import write_workflow

        write_workflow(open_project(root, kinds), kinds)
    print(f"layers: {', '.join(project.layers)}. Next: nox -l, or nox -s doctor")
    return 0


def _spelled_out(project: Project, layer: Layer) -> dict[str, Any]:
    if layer.is_check:
        return {}
    keys = {key: getattr(layer.keys, key) for key in ("paths", "marker", "platforms", "manual", "paid")}
    if layer.keys.cwd != project.defaults.get("cwd", "."):
        keys = {"cwd": layer.keys.cwd} | keys
    if layer.keys.kind != WELL_KNOWN.get(layer.name, {}).get("kind"):
        keys["kind"] = layer.keys.kind or PLAIN
    recipe = recipe_for(project, Job(layer=layer), ["pytest"], wheel=False)
    assert recipe
    files = [
        Path(file).relative_to(layer.folder)
        for file in recipe.requirements
        if Path(file).is_relative_to(layer.folder)
    ]
    keys |= {
        "dependency-groups": [*recipe.groups, *recipe.workspace_groups],
        "extras": recipe.extras,
        "requirements": [file.as_posix() for file in files],
    }
    return {
        key: value for key, value in keys.items() if value and (key == "cwd" or key not in project.defaults)
    }
