"""Everything that decides what an install puts in a virtualenv, for its stamp."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from nox_layers.config.declarations import Declarations, workspace_members
from nox_layers.config.reading import read_text, table
from nox_layers.environments.recipe import Recipe
from nox_layers.tree import digest, hash_file, hash_files, list_files

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "uv.toml", "uv.lock", "poetry.lock")
_COMPILING = re.compile("maturin|mesonpy|scikit.build|ext.modules|rust|cython|mypyc|build.hooks.custom", re.I)
#: What a build that compiles, or a setup.py, may read.
_BUILD_INPUT = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|pyx|pxd|pxi|rs|f|f90|cu|i|go|zig|build|cmake|txt|in|pip|cfg|toml|lock|json|ya?ml)$"
    r"|(^|/)[^./]+$|version\w*\.py$",
    re.IGNORECASE,
)
_NOT_BUILT_FROM = re.compile(
    r"(^|/)(tests?|docs?|build|dist|target|\.[^/]+)/|(^|/)(\.coverage|coverage\.\w+)"
)
_UV_SETTINGS = re.compile("UV_.*(INDEX|CONSTRAINT|OVERRIDE|RESOLUTION|PRERELEASE|EXCLUDE|FIND_LINKS|CONFIG)")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")
_LOCAL = re.compile(r"(-e\s*|--editable[ =]*|-f\s*|--find-links[ =]*|[^@]*@\s*)?(?:file:(?://)?)?([^;\[]+)")


class Inputs:
    """Hashes by name. A name is what the user is told has changed."""

    def __init__(self, recipe: Recipe, root: Path, cache: Path) -> None:
        self.root, self._cache = root, cache
        self.hashes: dict[str, str | None] = {}
        #: False when an input is out of our sight, so the install can never be skipped.
        self.complete = True
        #: Local projects that are built rather than linked, and which uv's cache would leave stale.
        self.built: list[Declarations] = []
        declared = Declarations(Path(recipe.folder))
        self._project(declared, copied=recipe.install == "wheel")
        workspace = declared.workspace
        for folder in {workspace.folder, *workspace_members(workspace.folder)} - {declared.folder}:
            self._project(Declarations(folder), copied=recipe.install == "wheel")
        for file in recipe.requirements:
            self._requirements(Path(file), declared.folder)
        listed = [item for name in recipe.groups for item in declared.groups[name]]
        for line in [*recipe.packages, *listed, *declared.project.get("dependencies", [])]:
            self._local(line, declared.folder)
        for name, value in os.environ.items():
            if _UV_SETTINGS.match(name):
                self.hashes[name] = digest([value, [hash_file(word) for word in value.split()]])

    def _name(self, path: Path) -> str:
        return (
            Path(os.path.relpath(path, self.root)).as_posix() if path.drive == self.root.drive else str(path)
        )

    def _file(self, path: Path) -> bool:
        """Whether it is new to us."""
        new = self._name(path) not in self.hashes
        if new:
            self.hashes[self._name(path)] = hash_file(path)
        return new

    def _tree(self, folder: Path, names: Iterator[str]) -> None:
        hashes = hash_files(folder, names, self._cache / f"{digest(folder)}.json")
        prefix = f"{self._name(folder)}/".removeprefix("./")
        self.hashes |= {prefix + name: value for name, value in hashes.items()}

    def _project(self, declared: Declarations, *, copied: bool) -> None:
        folder = declared.folder
        if self._name(folder / "pyproject.toml") in self.hashes:
            return
        for name in _METADATA:
            self._file(folder / name)
        # Other tools' settings have no bearing on an install.
        ignored = (
            "nox-layers",
            "ruff",
            "mypy",
            "pytest",
            "coverage",
            "black",
            "isort",
            "pyright",
            "importlinter",
        )
        tool = {name: value for name, value in declared.tool.items() if name not in ignored}
        self.hashes[self._name(folder / "pyproject.toml")] = digest({**declared.pyproject, "tool": tool})
        setup = read_text(folder / "setup.py")
        build = repr([declared.pyproject.get("build-system"), tool.get("setuptools"), tool.get("hatch")])
        reads_files = {"dependencies", "optional-dependencies"} & set(declared.project.get("dynamic", []))
        if declared.is_package and (copied or "mypyc" in build + setup):
            self._tree(folder, list_files(folder))
            self.built.append(declared)
        elif setup or reads_files or _COMPILING.search(build) or "file:" in read_text(folder / "setup.cfg"):
            words = set(re.findall(r"[\w.-]+", setup))
            self._tree(folder, (name for name in list_files(folder) if _may_be_read(name, words)))
            self.built.append(declared)
        sources = table(tool, "uv", "sources") | table(tool, "poetry", "dependencies")
        for source in (
            entry for value in sources.values() for entry in (value if isinstance(value, list) else [value])
        ):
            if isinstance(source, dict) and "path" in source:
                self._path(folder / source["path"], editable=source.get("editable", False))
        for links in table(tool, "uv").get("find-links", []):
            self._local(f"-f {links}", folder)

    def _requirements(self, file: Path, folder: Path) -> None:
        if not self._file(file):
            return
        for line in read_text(file).replace("\\\n", " ").splitlines():
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            for variable in re.findall(r"\$\{(\w+)\}", line):
                self.hashes[variable] = digest(os.environ.get(variable))
            line = os.path.expandvars(line)
            if not (include := _INCLUDE.fullmatch(line)):
                self._local(line, file.parent if line.startswith(("-f", "--find-links")) else folder)
            elif "://" in include[1]:
                self.complete = False
            else:
                self._requirements(Path(os.path.normpath(file.parent / include[1].strip("\"'"))), folder)

    def _local(self, line: str, folder: Path) -> None:
        """Follow a requirement that names a file or a folder on this machine."""
        match = _LOCAL.match(line)
        if not match or "://" in match[2]:
            return
        option, location = match[1] or "", unquote(match[2]).strip().strip("\"'")
        path = Path(os.path.normpath(folder / location))
        if option.startswith(("-f", "--find-links")):
            self._tree(path, list_files(path))
        elif re.search(r"^\.|[/\\]|\.(whl|zip|gz)$", location) and os.path.exists(path):
            self._path(path, editable=option.startswith("-"))

    def _path(self, path: Path, *, editable: bool) -> None:
        path = Path(os.path.normpath(path))
        if path.is_dir():
            self._project(Declarations(path), copied=not editable)
        else:
            self._file(path)


def _may_be_read(name: str, words_of_setup: set[str]) -> bool:
    base = name.rpartition("/")[2]
    if base in words_of_setup or (base == name and base.removesuffix(".py") in words_of_setup):
        return True
    return bool(_BUILD_INPUT.search(name)) and not _NOT_BUILT_FROM.search(name)
