"""Fills a new virtualenv from its recipe."""

import os
import shutil
from pathlib import Path

from nox_layers import system
from nox_layers.config import poetry
from nox_layers.config.declarations import Declarations, package_name, workspace_members
from nox_layers.config.model import SECTION
from nox_layers.config.reading import read_text, table
from nox_layers.environments.inputs import Inputs
from nox_layers.environments.recipe import Recipe
from nox_layers.environments.startup import PACKAGE, PTH_LINE
from nox_layers.environments.uv import UvError, run_uv
from nox_layers.tree import digest

#: A layer always gets the running copy; an index's package of this name may be anyone's.
_OURSELVES = "nox-layers"
#: Those that this run has built, by their inputs, so that its layers share one build.
_wheels: dict[str, tuple[str, bytes]] = {}


def interpreter_in(venv: Path) -> Path:
    return venv / system.VENV_PYTHON


def site_packages(venv: Path) -> Path:
    return next(venv.glob(system.VENV_PACKAGES))


def installed_versions(folder: Path) -> dict[str, str]:
    names = (name.removesuffix(".dist-info") for name in os.listdir(folder) if name.endswith(".dist-info"))
    return {package_name(name.partition("-")[0]): name.partition("-")[2] for name in names}


def write_lines(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def source_folders(folder: Path) -> list[str]:
    """Where the code of a project that is no package is imported from."""
    return [str(path) for path in (folder, folder / "src") if path.is_dir()]


class Installer:
    def __init__(self, recipe: Recipe, venv: Path, inputs: Inputs) -> None:
        self.recipe, self.venv, self._inputs = recipe, venv, inputs
        self.declared = Declarations(Path(recipe.folder))
        names = [declared.name for declared in inputs.built]
        self.rebuild = [
            f"--reinstall-package={name}" if name else "--refresh" for name in dict.fromkeys(names)
        ]

    def install(self, python: str) -> None:
        declared = self.declared
        run_uv(["venv", "--no-project", "--allow-existing", "--python", python, self.venv], declared.folder)
        wheel = self._build_wheel(python) if self.recipe.install == "wheel" else None
        if declared.uv_lock and self.recipe.lock:
            try:
                self._sync(wheel)
            except UvError as error:
                raise UvError(
                    f"{error}\nTo install without uv.lock, set lock = false under [{SECTION}]."
                ) from None
        else:
            self._resolve(wheel)
        present = installed_versions(site_packages(self.venv))
        if absent := [item for item in self.recipe.ours if package_name(item) not in present]:
            pins = [f"{name}=={version}" for name, version in present.items()]
            self._pip("-c", write_lines(self.venv / "pins.txt", pins), *absent)
        self._expose_plugin()

    def _pip(self, *args: str | Path) -> None:
        run_uv(["pip", "install", "--python", interpreter_in(self.venv), *args], self.declared.folder)

    def _build_wheel(self, python: str) -> str:
        folder, key = self.venv / "dist", digest([self.recipe.folder, python, self._inputs.hashes])
        if key in _wheels:
            folder.mkdir()
            name, content = _wheels[key]
            (wheel := folder / name).write_bytes(content)
        else:
            # By way of the source distribution, so that nothing stale in build/ gets in.
            build = ["build", "--python", str(interpreter_in(self.venv)), "--out-dir", str(folder), "."]
            run_uv(build, self.declared.folder)
            wheel = next(folder.glob("*.whl"))
            _wheels[key] = wheel.name, wheel.read_bytes()
        # uv cuts a path or a URI at any '#', as in a checkout under "C#".
        if wheel.drive == self.declared.folder.drive:
            return f"./{Path(os.path.relpath(wheel.resolve(), self.declared.folder.resolve())).as_posix()}"
        return wheel.as_uri()

    def _sync(self, wheel: str | None) -> None:
        recipe, declared, workspace = self.recipe, self.declared, self.declared.workspace
        sync = [
            "sync",
            "--locked",
            "--inexact",
            "--no-default-groups",
            "--python",
            str(interpreter_in(self.venv)),
        ]
        sync += [] if declared.name == _OURSELVES else [f"--no-install-package={_OURSELVES}"]
        env = {"UV_PROJECT_ENVIRONMENT": str(self.venv)}
        if recipe.workspace_groups:
            run_uv(
                [*sync, *(f"--only-group={name}" for name in recipe.workspace_groups)], workspace.folder, env
            )
        groups = [name for name in recipe.groups if name in declared.standard_groups]
        if recipe.install == "none" and not recipe.extras:
            wanted = [f"--only-group={name}" for name in groups]
        else:
            wanted = [
                *self.rebuild,
                *(f"--group={name}" for name in groups),
                *(f"--extra={e}" for e in recipe.extras),
            ]
            wanted += ["--all-packages"] if workspace_members(declared.folder) else []
            wanted += ["--no-editable"] if wheel else []
            wanted += ["--no-install-project"] if wheel or recipe.install == "none" else []
        if wanted or recipe.install != "none":
            run_uv([*sync, *wanted], declared.folder, env)
        if wheel:
            self._pip("--no-deps", "--reinstall", wheel)
        if others := self._beyond_the_project():
            self._pip(*others)

    def _resolve(self, wheel: str | None) -> None:
        recipe, declared = self.recipe, self.declared
        extras = f"[{','.join(recipe.extras)}]" if recipe.extras else ""
        args: list[str | Path] = []
        if wheel:
            args.append(f"{wheel}{extras}")
            if table(declared.tool, "uv", "sources") or table(declared.workspace.tool, "uv", "sources"):
                # A wheel only names its dependencies, and an index's package of that name may be anyone's.
                args += ["--no-editable", "-r", "pyproject.toml", *(f"--extra={e}" for e in recipe.extras)]
        elif recipe.install == "editable":
            args += ["-e", f".{extras}"]
        else:
            needs = [item for name in recipe.extras for item in declared.extras[name]]
            if recipe.install == "path" and "dependencies" in declared.project:
                args += ["-r", "pyproject.toml"]
            elif recipe.install == "path":
                needs += poetry.requirements(table(declared.tool, "poetry", "dependencies"), declared.folder)
            args += needs
        if recipe.install != "none":
            members = [path for path in workspace_members(declared.folder) if Declarations(path).is_package]
            args += [str(path) if wheel else f"--editable={path}" for path in members]
        args += [f"--group={name}" for name in recipe.groups if name in declared.standard_groups]
        args += [
            f"--group={declared.workspace.folder / 'pyproject.toml'}:{name}"
            for name in recipe.workspace_groups
        ]
        args += self._beyond_the_project()
        if not args:
            return
        overridden = set(map(package_name, recipe.packages))
        locked = poetry.locked_versions(declared.folder / "poetry.lock") if recipe.lock else []
        if pins := [pin for pin in locked if package_name(pin) not in overridden]:
            args += ["-c", write_lines(self.venv / "lock.txt", pins)]
        if declared.name != _OURSELVES:
            args += ["--excludes", write_lines(self.venv / "excludes.txt", [_OURSELVES])]
        self._pip(*self.rebuild, *args)

    def _beyond_the_project(self) -> list[str]:
        """What uv does not read from pyproject.toml."""
        recipe, declared = self.recipe, self.declared
        foreign = [
            item
            for name in recipe.groups
            if name not in declared.standard_groups
            for item in declared.groups[name]
        ]
        return [*foreign, *(arg for file in recipe.requirements for arg in ("-r", file)), *recipe.packages]

    def _expose_plugin(self) -> None:
        holder = self.venv / "nox-layers"
        holder.mkdir()
        if system.HAS_SYMLINKS:
            (holder / PACKAGE.name).symlink_to(PACKAGE)
        else:
            shutil.copytree(PACKAGE, holder / PACKAGE.name)
        paths = source_folders(self.declared.folder) if self.recipe.install == "path" else []
        if not paths and "-m pytest" in read_text(self.declared.folder / "tox.ini"):
            # Started that way, pytest can import from the working folder.
            paths = [str(self.declared.folder)]
        # As code, since site reads paths in the locale's encoding. The last name runs after other .pth files.
        line = f"import sys; sys.path += [p for p in {[str(holder), *paths]!a} if p not in sys.path]"
        write_lines(site_packages(self.venv) / "zz-nox-layers.pth", [line, PTH_LINE])
