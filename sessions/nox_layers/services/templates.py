"""Prepared databases, kept between runs for as long as all that they were made from stays the same."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nox_layers.plan.model import file_name
from nox_layers.plugin.migrations import trace
from nox_layers.plugin.sqlite import guard
from nox_layers.services.sqlite_kept import guarded_places
from nox_layers.system.files import locked
from nox_layers.system.folders import remove
from nox_layers.system.processes import find_program
from nox_layers.terminal import say
from nox_layers.tree import digest, hash_files, list_files, read_cache, write_cache

if TYPE_CHECKING:
    from nox_layers.steps.launch import Launch

#: Written last: a folder without it is half built.
_MANIFEST = "manifest.json"
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_PASSING_VARIABLES = re.compile(r"_|OLDPWD|PWD|SHLVL|(NOX|PYTEST)_.*")
_PSQL_READS_MORE = re.compile(rb"\\(i|ir|include\w*|copy|set|getenv)\s|\\!")


@dataclass
class Recipe:
    """How a database is prepared."""

    migrate: list[str] | None
    schema: str | None
    cwd: str
    #: For ``migrate``: the tests' own, with the guards, and with a trace of what it reads.
    env: dict[str, str]

    @classmethod
    def of(cls, launch: Launch, migrate: list[str] | None, schema: str | None, scratch: Path) -> Recipe:
        folder, traced = launch.layer.folder, launch.again("migrate")
        traced.startup = [*launch.startup, guard.__name__, trace.__name__]
        (scratch / "trace").mkdir()
        env = traced.process_env() | {
            trace.VARIABLE: str(scratch / "trace"),
            guard.VARIABLE: "\n".join(guarded_places(launch)),
        }
        return cls(migrate, schema and str(folder / schema), str(folder), env)


def cache_for(launch: Launch, kind: str, recipe: Recipe, settings: object, max_age: float) -> Cache:
    """``settings`` is all else that the result depends on."""
    packages = recipe.migrate and (launch.virtualenv.fingerprint() or os.urandom(8).hex())
    key = digest([settings, recipe.migrate, recipe.schema, recipe.cwd, launch.layer_env, packages])
    folder = launch.project.output / "cache" / kind / file_name(launch.job.session)
    return Cache(folder, launch.project.root, recipe, key, max_age)


class _InUse(Exception):
    pass


class Cache:
    def __init__(self, folder: Path, root: Path, recipe: Recipe, key: str, max_age: float) -> None:
        self._folder, self._root, self._recipe, self._key, self._max_age = folder, root, recipe, key, max_age

    @contextlib.contextmanager
    def template(self, build: Callable[[Path], object]) -> Iterator[Path]:
        """A complete, current template, which no other run removes meanwhile."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as using:
            with locked(self._folder / "lock", on_wait=lambda: say("waiting for another run's migrations")):
                folders = [path for path in self._folder.iterdir() if path.is_dir()]
                current = next(filter(self._is_current, folders), None)
                for stale in set(folders) - {current}:
                    _remove_unless_used(stale)
                current = current or self._build(build)
                using.enter_context(locked(current / "lock", shared=True))
            yield current

    def paths(self, template: Path | None) -> list[str]:
        """The project's files and folders that the database was made from."""
        manifest: dict[str, Any] = read_cache(template / _MANIFEST) if template else {}
        inputs = manifest.get("inputs") or self._known_inputs() or self._traced_inputs()
        if "project" in inputs:
            return [str(self._root)]
        paths = map(Path, inputs["read"] + inputs.get("listed", []))
        ours = self._root / ".nox"
        return [
            str(path) for path in paths if path.is_relative_to(self._root) and not path.is_relative_to(ours)
        ]

    def _is_current(self, folder: Path) -> bool:
        manifest: dict[str, Any] = read_cache(folder / _MANIFEST)
        return (
            manifest.get("key") == self._key
            # Seed rows may hold the time at which they were made.
            and 0 <= time.time() - manifest["built"] < self._max_age
            and manifest["state"] == self._state(manifest["inputs"])
            and manifest["files"] == _describe_files(folder / "data")
        )

    def _build(self, build: Callable[[Path], object]) -> Path:
        folder, started = self._folder / os.urandom(6).hex(), time.time()
        folder.mkdir()
        inputs = self._known_inputs()
        # Before the build where we can, so that an edit during it is noticed next time.
        state = self._state(inputs) if inputs is not None else None
        try:
            build(folder)
        except BaseException:
            remove(folder)
            raise
        if inputs is None:
            inputs = self._traced_inputs()
            paths = [*inputs.get("read", []), *(self._project_files() if "project" in inputs else [])]
            edited = any(os.path.isfile(path) and os.stat(path).st_mtime > started for path in paths)
            state = None if edited else self._state(inputs)
        manifest = {"key": self._key, "built": started, "inputs": inputs, "state": state}
        write_cache(folder / _MANIFEST, manifest | {"files": _describe_files(folder / "data")})
        return folder

    def _schema_inputs(self) -> dict[str, list[str]]:
        schema = self._recipe.schema
        with contextlib.suppress(OSError):
            if schema and _PSQL_READS_MORE.search(Path(schema).read_bytes()):
                return {"read": [schema], "project": []}
        return {"read": [schema] if schema else []}

    def _known_inputs(self) -> dict[str, list[str]] | None:
        """``None`` if only running ``migrate`` can tell."""
        recipe = self._recipe
        if not recipe.migrate:
            return self._schema_inputs()
        if _is_python(find_program(recipe.migrate[0], recipe.env, recipe.cwd)):
            return None
        return self._schema_inputs() | {"project": [], "variables": [trace.EVERY]}

    def _traced_inputs(self) -> dict[str, list[str]]:
        seen, inputs = trace.read(self._recipe.env[trace.VARIABLE]), self._schema_inputs()
        scratch = os.path.dirname(os.path.dirname(self._recipe.env[trace.VARIABLE]))

        def lasts(path: Path) -> bool:
            # The project itself may lie in one of the passing places, such as /dev/shm.
            if path.is_relative_to(self._root):
                return not path.is_relative_to(self._folder.parents[2])
            return not any(map(path.is_relative_to, (scratch, "/proc", "/sys", "/dev")))

        for kind in ("read", "listed", "searched"):
            inputs[kind] = sorted({*inputs.get(kind, []), *(p for p in seen.get(kind, ()) if lasts(Path(p)))})
        inputs["variables"] = sorted(seen.get("variables", ()))
        if not seen or seen["programs"]:
            inputs |= {"project": [], "variables": [trace.EVERY]}
        return inputs

    def _project_files(self) -> list[str]:
        return [str(self._root / name) for name in list_files(self._root) if not _TEST_FILE.search(name)]

    def _state(self, inputs: dict[str, list[str]]) -> str:
        files = inputs["read"] + (self._project_files() if "project" in inputs else [])
        names = inputs.get("variables", [])
        names = list(os.environ) if trace.EVERY in names else names
        return digest(
            [
                hash_files(self._root, files, self._folder / "hashes.json"),
                [os.path.isdir(path) for path in inputs["read"]],
                [_listing(path, "") for path in inputs.get("listed", [])],
                [_listing(path, ".py") for path in inputs.get("searched", [])],
                {name: os.environ.get(name) for name in names if not _PASSING_VARIABLES.fullmatch(name)},
            ]
        )


def _is_python(program: str | None) -> bool:
    if program is None or os.path.basename(program).startswith("python"):
        return True
    with open(program, "rb") as file:
        # Installers wrap an interpreter with an awkward path in a line of shell.
        return bool(re.match(rb"#!.*python|#!/bin/sh\n'''exec'", file.read(500)))


def _listing(folder: str, suffix: str) -> list[str]:
    with contextlib.suppress(OSError):
        names = (name for name in os.listdir(folder) if name.endswith(suffix))
        return sorted(name for name in names if name != "__pycache__" and not _TEST_FILE.search(name))
    return []


def _describe_files(data: Path) -> str:
    """Changes with any write, and with the loss of an empty folder, which tools that save caches may drop."""
    found = {}
    for folder, _, names in os.walk(data):
        stats = (os.lstat(f"{folder}/{name}") for name in sorted(names))
        found[folder] = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return digest(found)


def _remove_unless_used(folder: Path) -> None:
    def give_up() -> None:
        raise _InUse

    with contextlib.suppress(_InUse):
        with locked(folder / "lock", on_wait=give_up):
            (folder / _MANIFEST).unlink(missing_ok=True)
        remove(folder)
