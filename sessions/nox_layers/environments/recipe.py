"""What goes into a layer's virtualenv."""

from pathlib import Path

import msgspec

from nox_layers.config import dependencies
from nox_layers.config.declarations import Declarations, declares_python, package_name
from nox_layers.config.model import SECTION, Project
from nox_layers.config.reading import read_text
from nox_layers.config.validation import ConfigError
from nox_layers.errors import nearest
from nox_layers.plan.gates import OTHER_TOOLCHAINS
from nox_layers.plan.model import Job


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    #: Of the project whose declarations count.
    folder: str
    python: str | None
    requires_python: str | None
    #: How the project itself goes in: "editable", "wheel", "path" if it is no package, or "none".
    install: str
    lock: bool
    groups: list[str]
    #: Groups of the workspace's root, for a member that declares no tests' dependencies.
    workspace_groups: list[str]
    extras: list[str]
    requirements: list[str]
    #: Named in the layer's configuration; they override a lock.
    packages: list[str]
    #: What steps and kinds need; installed only if absent.
    ours: list[str]


def recipe_for(project: Project, job: Job, ours: list[str], *, wheel: bool) -> Recipe | None:
    """``None`` for a layer that has no use for Python."""
    layer, keys = job.layer, job.layer.keys
    packages = [*keys.packages, *(keys.matrix[job.entry].packages if job.entry else [])]
    configured = keys.dependency_groups or keys.extras or keys.requirements or packages or keys.install
    if not (configured or ours or job.python):
        if keys.command and keys.command[0] in OTHER_TOOLCHAINS and not layer.kinds:
            return None
        if layer.is_check and keys.kind not in dependencies.CHECK_TOOLS and not keys.command:
            return None
    declared = Declarations.nearest(layer.folder, project.root)
    source = declared if declares_python(declared.folder) else Declarations(layer.folder)

    def choose(declarations: Declarations) -> dependencies.Chosen:
        if keys.kind in dependencies.CHECK_TOOLS:
            return dependencies.for_check(declarations, keys.kind)
        return dependencies.for_tests(declarations, layer.name, keys.marker)

    found, workspace = choose(source), source.workspace
    groups = (
        found.groups if keys.dependency_groups is None else list(map(package_name, keys.dependency_groups))
    )
    extras = found.extras if keys.extras is None else list(map(package_name, keys.extras))
    if keys.dependency_groups is None and found == dependencies.Chosen() and workspace is not source:
        groups = choose(workspace).groups
    where = f"{SECTION}.layers.{layer.name}"
    _refuse_unknown(project, f"{where}.dependency-groups", groups, [*source.groups, *workspace.groups])
    if not (source.folder / "setup.py").is_file():
        _refuse_unknown(project, f"{where}.extras", extras, list(source.extras))

    install: str = keys.install or "editable"
    if keys.install is None and keys.kind in ("fmt", "lint"):
        # Only some linters import the code.
        imports = {"pylint", "import-linter"} & set(dependencies.check_tools(source, keys.kind))
        install = "editable" if imports or keys.command or extras else "none"
    if install != "none" and not source.is_package:
        install = "path"
    elif install == "editable" and wheel and not layer.is_check:
        install = "wheel"
    files = [source.folder / name for name in found.requirements]
    if keys.requirements is not None:
        files = [layer.folder / name for name in keys.requirements]
    return Recipe(
        folder=str(source.folder),
        python=job.python or _single(keys.python) or _pinned_python(source.folder, project.root),
        requires_python=source.requires_python,
        install=install,
        lock=keys.lock,
        groups=[name for name in groups if name in source.groups],
        workspace_groups=[name for name in groups if name not in source.groups],
        extras=extras,
        requirements=list(map(str, files)),
        packages=[*found.packages, *packages],
        ours=list(dict.fromkeys(ours)),
    )


def _refuse_unknown(project: Project, where: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            problem = f"the project does not declare {name!r}. {nearest(name, known)}"
            raise ConfigError(project.root / "pyproject.toml", where, problem)


def _single(python: str | list[str] | None) -> str | None:
    return python if isinstance(python, str) else None


def _pinned_python(folder: Path, root: Path) -> str | None:
    lines = (read_text(folder / ".python-version") or read_text(root / ".python-version")).splitlines()
    first = next((line.strip() for line in lines if line.strip() and not line.startswith("#")), "")
    # pyenv also keeps the names of its own virtualenvs there.
    return first if first[:1].isdigit() or first.startswith(("cpython", "pypy", "graalpy")) else None
