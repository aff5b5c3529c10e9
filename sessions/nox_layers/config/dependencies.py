"""Which of a project's declarations a layer installs, when its configuration does not say."""

import re
from collections.abc import Iterable

import msgspec

from nox_layers.config.declarations import BASE, Declarations, package_name
from nox_layers.config.reading import read_text, table

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "local", "default")

#: Each check layer's tools. Of those in one tuple, only the first that the project declares is used.
CHECK_TOOLS: dict[str, list[tuple[str, ...]]] = {
    "fmt": [("isort",), ("black", "ruff")],
    "lint": [("ruff",), ("flake8",), ("pylint",), ("import-linter",)],
    "typecheck": [("mypy", "basedpyright", "pyright", "ty", "pyrefly")],
}
_FOR_CHECKS = {
    "fmt": ("fmt", "format", "lint", "linting", "style"),
    "lint": ("lint", "linting", "style"),
    "typecheck": ("typecheck", "typing", "types", "type", "mypy"),
}
_HOOK = r"repo:\s*\S+/(?:mirrors-)?([\w-]+?)(?:-pre-commit(?:-mirror)?|-python)?(?:\.git)?\s+rev:\s*(.*)"


class Chosen(msgspec.Struct):
    groups: list[str] = []
    extras: list[str] = []
    requirements: list[str] = []
    packages: list[str] = []


def for_tests(declared: Declarations, layer: str, marker: str | None) -> Chosen:
    """What is declared for tests or, failing that, for development; and what is named after the layer."""
    chosen = Chosen()
    _take(declared, chosen, _FOR_TESTS)
    if not _take_from_runner(declared, chosen):
        # These are what `uv run pytest` finds.
        usual = table(declared.tool, "uv").get("default-groups", [])
        _add(chosen.groups, declared.standard_groups if usual == "all" else usual, declared.groups)
    if not _has(declared, chosen, "pytest"):
        # A "test" group without pytest leans on another group.
        _take_holder(declared, chosen, "pytest", _FOR_DEVELOPMENT)
    if chosen == Chosen():
        any(_take(declared, chosen, (name,)) for name in _FOR_DEVELOPMENT)
    _take(declared, chosen, (layer, marker or layer, *(f"{prefix}-{layer}" for prefix in _FOR_TESTS)))
    return _with_base(declared, chosen)


def _take_from_runner(declared: Declarations, chosen: Chosen) -> bool:
    """Choose what the tests' environment of tox or Hatch installs."""
    environments = table(declared.tool, "hatch", "envs")
    usual = next((name for name in ("hatch-test", *_FOR_TESTS) if name in environments), "default")
    hatch = table(environments, usual)
    deps = "\n".join(declared.tox("deps"))
    extras = [*declared.tox("extras"), *re.findall(r"\.\[(.+)\]", deps), *hatch.get("features", [])]
    groups = [*declared.tox("dependency_groups"), *hatch.get("dependency-groups", [])]
    files = [name for name in re.findall(r"(?m)^-r\s*(.+)", deps) if (declared.folder / name).is_file()]
    _add(chosen.extras, ",".join(extras).split(","), declared.extras)
    _add(chosen.groups, [*",".join(groups).split(","), "tox"], declared.groups)
    chosen.requirements += [name for name in files if name not in chosen.requirements]
    return bool(deps or extras or groups)


def _add(taken: list[str], names: Iterable[str], available: dict[str, list[str]]) -> None:
    for name in map(package_name, names):
        if name in available and name not in taken:
            taken.append(name)


def declared_in(declared: Declarations, module: str) -> Chosen:
    """The shortest list that holds the package which is named like ``module``, if one does."""
    chosen, name = Chosen(), package_name(module)
    spellings = (name, f"{name}-binary", f"python-{name}", f"py{name}")
    any(_take_holder(declared, chosen, package, ()) for package in spellings)
    return chosen


def check_tools(declared: Declarations, layer: str) -> list[str]:
    lists = [*declared.groups.values(), *declared.extras.values(), *declared.requirements.values()]
    names = {package_name(item) for items in lists for item in items}

    def among(known: set[str]) -> list[str]:
        return [next(t for t in either if t in known) for either in CHECK_TOOLS[layer] if known & set(either)]

    return among(names) or among(set(_hook_versions(declared)))


def for_check(declared: Declarations, layer: str) -> Chosen:
    chosen = Chosen()
    for tool in check_tools(declared, layer):
        preferred = (*_FOR_CHECKS[layer], *_FOR_DEVELOPMENT)
        if not _has(declared, chosen, tool) and not _take_holder(declared, chosen, tool, preferred):
            chosen.packages.append(tool + _hook_versions(declared)[tool])
    return _with_base(declared, chosen) if layer == "typecheck" else chosen


def _hook_versions(declared: Declarations) -> dict[str, str]:
    """Many projects pin their checkers only in pre-commit's file."""
    versions = {}
    text = read_text(declared.folder / ".pre-commit-config.yaml")
    for tool, revision in re.findall(_HOOK, text) if text else []:
        version = re.search(r"\d+(?:\.\d+)+", revision)
        versions[tool.lower()] = f"=={version[0]}" if version else ""
    return versions


def _with_base(declared: Declarations, chosen: Chosen) -> Chosen:
    lists_its_own = "dependencies" in declared.project or "poetry" in declared.tool or declared.uv_lock
    if BASE in declared.requirement_files and not lists_its_own:
        _take(declared, chosen, (BASE,))
    return chosen


def _sources(declared: Declarations, chosen: Chosen) -> list[tuple[dict[str, list[str]], list[str]]]:
    """Each place to declare things, with the list that records a choice from it."""
    files = {declared.requirement_files[purpose]: lines for purpose, lines in declared.requirements.items()}
    return [(declared.groups, chosen.groups), (declared.extras, chosen.extras), (files, chosen.requirements)]


def _take(declared: Declarations, chosen: Chosen, names: tuple[str, ...]) -> bool:
    """Choose all that bear one of ``names``, from the first place that has any."""
    wanted = [*names, *(declared.requirement_files.get(name, "") for name in names)]
    for available, taken in _sources(declared, chosen):
        if found := [name for name in available if name in wanted]:
            taken += [name for name in found if name not in taken]
            return True
    return False


def _has(declared: Declarations, chosen: Chosen, package: str) -> bool:
    sources = _sources(declared, chosen)
    return any(_holds(available.get(name, []), package) for available, taken in sources for name in taken)


def _take_holder(declared: Declarations, chosen: Chosen, package: str, preferred: tuple[str, ...]) -> bool:
    """Choose one list that holds ``package``: one with a preferred name, or else the shortest."""
    order = [key for name in preferred for key in (name, declared.requirement_files.get(name))]
    holders = [
        (order.index(name) if name in order else len(order), len(items), name, taken)
        for available, taken in _sources(declared, chosen)
        for name, items in available.items()
        if _holds(items, package)
    ]
    if holders:
        *_, name, taken = min(holders, key=lambda holder: holder[:2])
        taken.append(name)
    return bool(holders)


def _holds(items: list[str], package: str) -> bool:
    names = map(package_name, items)
    return any(name == package or (package == "pytest" and name.startswith("pytest-")) for name in names)
