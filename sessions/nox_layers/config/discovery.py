"""The layers that a project has without configuration, as the tables that would configure them."""

import os
from pathlib import Path
from typing import Any

from nox_layers.config.declarations import Declarations, declares_python, workspace_members
from nox_layers.config.dependencies import CHECK_TOOLS, check_tools
from nox_layers.config.suite import Suite, find_suite, pytest_settings

UNIT = "unit"
#: As a ``kind``, it cancels the one that a name implies.
PLAIN = "plain"
#: The names that make a folder or a marker a layer, and what each implies.
WELL_KNOWN: dict[str, dict[str, Any]] = {
    UNIT: {},
    "workflow": {},
    "integration": {},
    "functional": {},
    "postgres": {"kind": "postgres"},
    "e2e": {"kind": "e2e"},
    "containers": {"kind": "containers"},
    "desktop": {"kind": "desktop"},
    "linux": {"platforms": ["linux"]},
    "macos": {"platforms": ["macos"]},
    "windows": {"platforms": ["windows"]},
    "network": {"manual": True},
    "ai": {"paid": True},
    "live": {"paid": True},
    "llm": {"paid": True},
}
MANUAL = tuple(name for name, keys in WELL_KNOWN.items() if {"paid", "manual"} & set(keys))
CHECKS = (*CHECK_TOOLS, "docs", "actions")


def find_suites(root: Path) -> list[Suite]:
    """The root's suite and its workspace members', or else those of projects in subfolders."""
    members = workspace_members(root)
    is_project = declares_python(root) or pytest_settings(root)
    below = members or ([] if is_project else _projects_below(root))
    top = find_suite(root, leave_out=below)
    # A project's examples may have tests too; only a root with none of its own steps aside.
    has_own = below or top.has_testpaths or (top.files and not _is_in_a_project(root, top.files[0]))
    inner = [] if has_own else _projects_below(root)
    if inner and all(any((root / name).is_relative_to(path) for path in inner) for name in top.files):
        return [suite for path in inner if (suite := find_suite(path, [])).files] or [top]
    covered = [path for path in below if any((root / name).is_relative_to(path) for name in top.files)]
    suites = [top, *(find_suite(path, []) for path in below if path not in covered)]
    return [suite for suite in suites if suite.files] or [top]


def _projects_below(folder: Path, depth: int = 2) -> list[Path]:
    found = []
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(".") or name.lower() in ("node_modules", "tests", "test", "docs", "build", "dist"):
            continue
        if path.is_dir() and os.access(path, os.R_OK) and not (path / "pyvenv.cfg").exists():
            if _is_project(path):
                found.append(path)
            elif depth > 1:
                found += _projects_below(path, depth - 1)
    return found


def _is_project(folder: Path) -> bool:
    return any(
        os.path.isfile(f"{folder}/{file}") for file in ("pyproject.toml", "setup.py", "requirements.txt")
    )


def _is_in_a_project(root: Path, file: str) -> bool:
    """One below ``root``. Asking of one file spares most runs the search of every folder."""
    return any(_is_project(root / folder) for folder in Path(file).parents[:-1])


def find_claim(suite: Suite, name: str) -> dict[str, Any]:
    """The folders and the marker that bear a layer's name."""
    folders = suite.folders.get(name)
    claim: dict[str, Any] = {"paths": sorted(folders)} if folders else {}
    if (name in suite.registered and folders) or suite.applies(name):
        claim["marker"] = name
    return claim


def find_test_layers(suite: Suite) -> dict[str, dict[str, Any]]:
    layers = {}
    for name, implied in WELL_KNOWN.items():
        if claim := find_claim(suite, name):
            plain = name == "e2e" and not suite.drives_a_browser(claim.get("paths", []), claim.get("marker"))
            layers[name] = claim | ({} if plain else implied)
    return layers


def find_check_layers(root: Path, project: Path) -> dict[str, dict[str, Any]]:
    """``project`` is the folder of the main suite."""
    layers: dict[str, dict[str, Any]] = {}
    for declared in map(Declarations, dict.fromkeys([root, project])):
        for name in CHECK_TOOLS:
            if name not in layers and check_tools(declared, name):
                layers[name] = {"kind": name} | cwd_key(root, declared.folder)
    # Both are found at the root, whatever the default cwd.
    if (root / "docs").is_dir() and next((root / "docs").rglob("*.md"), None):
        layers["docs"] = {"kind": "docs", "cwd": "."}
    if (root / ".github" / "workflows").is_dir():
        layers["actions"] = {"kind": "actions", "cwd": "."}
    return layers


def cwd_key(root: Path, folder: Path) -> dict[str, Any]:
    return {} if folder == root else {"cwd": folder.relative_to(root).as_posix()}
