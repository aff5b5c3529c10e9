"""The dependencies that a project declares, in whichever of the usual places."""

import os
import re
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from nox_layers.config.reading import read_ini, read_text, read_toml, table

_REQUIREMENTS_NAME = r"(?:(?P<before>.+?)[-_.])?requirements(?:[-_.](?P<after>.+))?\.txt"
#: The key, among requirements files, of the one that lists what the code itself needs.
BASE = "base"


@cache
def package_name(requirement: str) -> str:
    """The normalised name that a requirement starts with."""
    match = re.match(r"\s*([A-Za-z0-9][\w.-]*)", requirement)
    return re.sub(r"[-_.]+", "-", match[1]).lower() if match else ""


def workspace_members(root: Path) -> list[Path]:
    workspace = table(read_toml(root / "pyproject.toml"), "tool", "uv", "workspace")
    found, excluded = (
        {path for pattern in workspace.get(key, []) if pattern != "." for path in root.glob(pattern)}
        for key in ("members", "exclude")
    )
    return sorted(path for path in found - excluded if (path / "pyproject.toml").is_file())


def declares_python(folder: Path) -> bool:
    data = read_toml(folder / "pyproject.toml")
    return (
        bool({"project", "dependency-groups", "build-system"} & set(data) or table(data, "tool", "poetry"))
        or (folder / "setup.py").is_file()
        or bool(Declarations(folder).requirement_files)
    )


class Declarations:
    """Those of the project in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pyproject = read_toml(folder / "pyproject.toml")
        self.project = table(self.pyproject, "project")
        self.tool = table(self.pyproject, "tool")

    @classmethod
    def nearest(cls, folder: Path, root: Path) -> "Declarations":
        """Those of ``folder``, or of the closest project above it, up to ``root``."""
        inside = [path for path in (folder, *folder.parents) if path.is_relative_to(root)]
        return cls(next((path for path in inside if declares_python(path)), folder))

    @property
    def name(self) -> str:
        return package_name(str(self.project.get("name") or table(self.tool, "poetry").get("name", "")))

    @cached_property
    def workspace(self) -> "Declarations":
        """The root of its uv workspace; itself if it is in none."""
        for parent in self.folder.parents:
            if (parent / "pyproject.toml").is_file():
                return Declarations(parent) if self.folder in workspace_members(parent) else self
        return self

    @property
    def uv_lock(self) -> Path | None:
        lock = self.workspace.folder / "uv.lock"
        return lock if lock.is_file() else None

    @property
    def is_package(self) -> bool:
        if table(self.tool, "uv").get("package") is False:
            return False
        if table(self.tool, "poetry").get("package-mode") is False:
            return False
        if (self.folder / "setup.py").is_file() or "metadata" in read_ini(self.folder / "setup.cfg"):
            return True
        # [project] alone is how applications list their dependencies.
        built = "build-system" in self.pyproject or "setuptools" in self.tool or "poetry" in self.tool
        scripts = not self.uv_lock and bool({"scripts", "entry-points"} & set(self.project))
        return bool(self.name) and (built or scripts or table(self.tool, "uv").get("package") is True)

    @property
    def requires_python(self) -> str | None:
        from nox_layers.config.poetry import specifier

        if poetry := table(self.tool, "poetry", "dependencies").get("python"):
            return self.project.get("requires-python") or specifier(str(poetry))
        return self.project.get("requires-python")

    @cached_property
    def standard_groups(self) -> dict[str, list[str]]:
        """The groups that uv itself knows."""
        raw = {
            package_name(name): items for name, items in table(self.pyproject, "dependency-groups").items()
        }

        def expand(name: str) -> list[str]:
            found, seen, pending = [], set(), list[Any]([{"include-group": name}])
            while pending:
                if not isinstance(item := pending.pop(), dict):
                    found.append(item)
                elif (inner := package_name(item.get("include-group", ""))) not in seen:
                    seen.add(inner)
                    pending += reversed(raw.get(inner, []))
            return found

        groups = {name: expand(name) for name in raw}
        if legacy := table(self.tool, "uv").get("dev-dependencies"):
            groups["dev"] = [*groups.get("dev", []), *legacy]
        return groups

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Dependency groups, and their like in Poetry, PDM, Hatch and tox."""
        groups: dict[str, Any] = {}
        groups["tox"] = [line for line in self.tox("deps") if line[0].isalnum()]
        for name, environment in table(self.tool, "hatch", "envs").items():
            listed = [*environment.get("dependencies", []), *environment.get("extra-dependencies", [])]
            groups[name.removeprefix("hatch-")] = listed
        groups |= table(self.tool, "pdm", "dev-dependencies")
        if "poetry" in self.tool:
            from nox_layers.config import poetry

            groups |= poetry.groups(table(self.tool, "poetry"), self.folder)
        return {package_name(name): items for name, items in groups.items() if items} | self.standard_groups

    def tox(self, key: str) -> list[str]:
        """The lines of one setting of tox's usual environment."""
        value = (
            table(read_ini(self.folder / "tox.ini"), "testenv")
            or table(self.tool, "tox", "env_run_base")
            or table(read_toml(self.folder / "tox.toml"), "env_run_base")
        ).get(key, [])
        lines = value.splitlines() if isinstance(value, str) else map(str, value)
        cleaned = (re.sub(r"\{tox_?(inidir|root)\}(/|\{/\})|#.*", "", line).strip() for line in lines)
        # Lines with a factor or a substitution depend on tox's own environment names.
        return [line for line in cleaned if re.fullmatch(r"[^:{]+", line)]

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        extras = {
            name: items.split()
            for name, items in table(read_ini(self.folder / "setup.cfg"), "options.extras_require").items()
        }
        # setup.py is a program; the literal form is the only one that can be read without running it.
        literal = read_text(self.folder / "setup.py").partition("extras_require")[2]
        for name, items in re.findall(r"""["']([\w-]+)["']\s*:\s*(\[[^]]*|\w+)""", literal):
            extras[name] = re.findall(r"""["']([^"']+)""", items)
        extras |= table(self.tool, "setuptools", "dynamic", "optional-dependencies")
        extras |= table(self.tool, "poetry", "extras") | table(self.project, "optional-dependencies")
        return {package_name(name): list(items) for name, items in extras.items()}

    @cached_property
    def requirement_files(self) -> dict[str, str]:
        """Paths from the folder, by what their name says they are for: "test", "dev", ``BASE``."""
        found: dict[str, str] = {}
        for name in _listing(self.folder / "requirements"):
            if name.lower().endswith(".txt"):
                purpose = name[:-4].lower().removeprefix("requirements").strip("-_.")
                found[BASE if purpose in ("", "common", "main", "prod") else purpose] = f"requirements/{name}"
        for folder in ("test", "tests"):
            if (self.folder / folder / "requirements.txt").is_file():
                found["test"] = f"{folder}/requirements.txt"
        for name in _listing(self.folder):
            if "requirements" in name.lower() and (match := re.fullmatch(_REQUIREMENTS_NAME, name.lower())):
                found[match["before"] or match["after"] or BASE] = name
        return found

    @cached_property
    def requirements(self) -> dict[str, list[str]]:
        """The lines of each of ``requirement_files``."""
        files = self.requirement_files.items()
        return {purpose: read_text(self.folder / name).splitlines() for purpose, name in files}


def _listing(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.is_dir() else []
