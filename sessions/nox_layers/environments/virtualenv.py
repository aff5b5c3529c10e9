"""A layer's virtualenv, kept in step by a stamp that is written last, under a lock."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from nox_layers import system
from nox_layers.config.declarations import Declarations, package_name
from nox_layers.config.model import Project
from nox_layers.environments.compiled import Compiled
from nox_layers.environments.inputs import Inputs
from nox_layers.environments.installing import (
    Installer,
    installed_versions,
    interpreter_in,
    site_packages,
    source_folders,
    write_lines,
)
from nox_layers.environments.recipe import Recipe
from nox_layers.environments.startup import PACKAGE
from nox_layers.environments.uv import find_python, run_uv
from nox_layers.errors import UserError
from nox_layers.plan.model import Gate
from nox_layers.system.files import locked
from nox_layers.terminal import progress, say
from nox_layers.tree import digest, read_cache, write_cache
from nox_layers.words import some

_STAMP = "nox-layers.json"
#: Marks the folder as ours, in case we are killed while it is no virtualenv.
_EMPTIED = ".nox-layers"


class Virtualenv:
    """This base is nox's own environment: for ``--no-venv``, or a layer with no use for Python."""

    def __init__(self, project: Project, recipe: Recipe | None) -> None:
        self.project, self.recipe = project, recipe
        #: The layer's interpreter.
        self.python = sys.executable
        self._cache = project.output / "cache"

    def gate(self, *, download: bool) -> Gate | None:
        return None

    @contextlib.contextmanager
    def in_use(self, *, install: bool = True, recreate: bool = False) -> Iterator[None]:
        """Bring it in step, and keep other runs from changing it meanwhile."""
        yield

    def variables(self) -> dict[str, str]:
        """What activates it."""
        if self.recipe is None:
            return {}
        paths = [*source_folders(Path(self.recipe.folder)), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {"PATH": self._path(), "PYTHONPATH": os.pathsep.join(paths)}

    def _path(self) -> str:
        return os.pathsep.join([os.path.dirname(self.python), os.environ.get("PATH", os.defpath)])

    def versions(self) -> dict[str, str]:
        """Of the installed distributions, by normalised name."""
        folders = [
            Path(path) for path in reversed(sys.path) if path.endswith("-packages") and os.path.isdir(path)
        ]
        return {name: version for folder in folders for name, version in installed_versions(folder).items()}

    def has(self, distribution: str) -> bool:
        return package_name(distribution) in self.versions()

    def fingerprint(self) -> str | None:
        """Changes with the interpreter and the installed packages. ``None`` if an install is due."""
        return digest([self.python, sys.version, self.versions()])

    def side_folder(self, packages: list[str]) -> Path:
        """A cached folder with ``packages``, at versions that suit this virtualenv, and not on its path."""
        versions = self.versions()
        folder = self._cache / "side" / digest([os.path.realpath(self.python), versions, packages])
        with locked(folder.with_suffix(".lock")):
            if not (folder / _STAMP).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                pins = write_lines(
                    folder / "pins.txt", [f"{name}=={version}" for name, version in versions.items()]
                )
                with progress(f"installing {', '.join(packages)}"):
                    install = [
                        "pip",
                        "install",
                        "--python",
                        self.python,
                        "--target",
                        str(folder),
                        "-c",
                        str(pins),
                    ]
                    run_uv([*install, *packages], self.project.root)
                write_cache(folder / _STAMP, {})
        return folder


class OwnVirtualenv(Virtualenv):
    recipe: Recipe

    def __init__(self, project: Project, recipe: Recipe, folder: Path) -> None:
        super().__init__(project, recipe)
        self.folder = folder
        self.python = str(interpreter_in(folder))
        self._base: str | None = None

    def gate(self, *, download: bool) -> Gate | None:
        recipe = self.recipe
        self._base = self._base or find_python(
            recipe.python, recipe.requires_python, self._cache / "pythons.json", download=download
        )
        wanted = recipe.python or recipe.requires_python
        return (
            None if self._base else Gate(f"no Python {wanted}", f"install it: uv python install '{wanted}'")
        )

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.recipe, self.project.root, self._cache / "hashes")

    @cached_property
    def _wanted(self) -> dict[str, object]:
        assert self._base
        python = os.stat(self._base)
        return {
            "the layer's dependencies": digest(msgspec.to_builtins(self.recipe)),
            "the interpreter": digest([self._base, python.st_size, python.st_mtime_ns]),
            "the checkout's folder": str(self.folder),
            # Without links, the virtualenv has a copy of the package.
            "nox-layers": digest([PACKAGE, system.HAS_SYMLINKS or PACKAGE.stat().st_mtime_ns]),
            **self._inputs.hashes,
        }

    @cached_property
    def _compiled(self) -> Compiled | None:
        in_place = self.recipe.install == "editable" and self._inputs.built
        return Compiled(self._inputs, self._cache) if in_place else None

    def _stamp(self) -> dict[str, object]:
        return self._wanted | {
            "the installed packages": digest(self.versions()),
            "the compiled files": self._compiled and self._compiled.build(),
        }

    def _why_install(self) -> str | None:
        stamp = read_cache(self.folder / _STAMP)
        if not stamp or not os.path.exists(self.python):
            return "new"
        now = self._stamp()
        if changed := [name for name in {**now, **stamp} if stamp.get(name) != now.get(name)]:
            return f"{some(changed, 3)} changed"
        return None if self._inputs.complete else "a remote requirements file may have changed"

    @contextlib.contextmanager
    def in_use(self, *, install: bool = True, recreate: bool = False) -> Iterator[None]:
        lock = self._cache / "locks" / f"{digest(self.folder)}.lock"

        def waiting() -> None:
            say(f"waiting for another run that uses {self._name}")

        def why() -> str | None:
            if recreate:
                return "asked to recreate it"
            return self._why_install() if install or not (self.folder / _STAMP).exists() else None

        # The outer lock keeps a run with other inputs from slipping in between the install and its use.
        with contextlib.ExitStack() as using:
            with locked(lock.with_suffix(".turn"), on_wait=waiting):
                if reason := why():
                    with locked(lock, on_wait=waiting):
                        self._install(reason)
                using.enter_context(locked(lock, shared=True))
            yield

    @property
    def _name(self) -> str:
        return os.path.relpath(self.folder) if self.folder.is_relative_to(Path.cwd()) else str(self.folder)

    def _install(self, reason: str) -> None:
        assert self._base
        if Path(sys.prefix).resolve() == self.folder.resolve():
            raise UserError(
                f"nox is running from {self._name}, which is out of date: run it from another environment"
            )
        is_ours = (self.folder / "pyvenv.cfg").exists() or (self.folder / _EMPTIED).exists()
        if not is_ours and any(self.folder.glob("*")):
            raise UserError(f"{self._name} is not a virtualenv: move it away, or pass --envdir")
        wanted = self._wanted  # Before the install, so that an edit during it is noticed next time.
        build = self._compiled and self._compiled.build()
        with progress(f"installing {self._name} ({reason})"):
            self._empty()
            Installer(self.recipe, self.folder, self._inputs).install(self._base)
        if self._compiled:
            self._compiled.note(build)
        write_cache(self.folder / _STAMP, wanted | self._stamp())

    def _empty(self) -> None:
        """Starting afresh surely loses a removed package."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _STAMP).unlink(missing_ok=True)
        (self.folder / _EMPTIED).touch()
        for child in self.folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                shutil.rmtree(child)
            elif child.name != _EMPTIED:
                child.unlink()

    def variables(self) -> dict[str, str]:
        return {"PATH": self._path(), "VIRTUAL_ENV": str(self.folder)}

    def versions(self) -> dict[str, str]:
        try:
            return installed_versions(site_packages(self.folder))
        except StopIteration:
            return {}

    def fingerprint(self) -> str | None:
        return None if self.gate(download=False) or self._why_install() else digest(self._stamp())

    def wheel_modules(self) -> list[str]:
        """The top-level names in the project's built wheel, and the packages that belong in it."""
        import zipfile

        with zipfile.ZipFile(next((self.folder / "dist").glob("*.whl"))) as wheel:
            names = {name.partition("/")[0] for name in wheel.namelist()}
        declared = Declarations(Path(self.recipe.folder))
        for pattern in ("src/*", declared.name.replace("-", "_") or "src"):
            names |= {file.parent.name for file in declared.folder.glob(f"{pattern}/__init__.py")} - {"src"}
        return sorted(
            {name.partition(".")[0] for name in names if not name.endswith((".dist-info", ".data", ".pth"))}
        )
