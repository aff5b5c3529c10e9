"""Keeps imports on the installed wheel, although pytest puts the source tree first on ``sys.path``."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from nox_layers.plugin import process

VARIABLE = "NOX_LAYERS_WHEEL"
_TESTS = re.compile(r"(^|\.)(tests?|conftest|test_\w*|\w*_test)(\.|$)")
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


def _is_shipped(name: str) -> bool:
    return name.partition(".")[0] in process.options(__name__)["modules"] and not _TESTS.search(name)


class _WheelFirst:
    def __init__(self, modules: list[str], sources: list[str]) -> None:
        self.modules, self.sources = set(modules), sources

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        *parents, _ = parts = name.split(".")
        if parts[0] not in self.modules:
            return None
        if _TESTS.search(name):
            # Tests inside the package come from the tree, where pytest collects them.
            tree = [os.path.join(folder, *parents) for folder in self.sources]
            specs = (finder.find_spec(name, tree) for finder in sys.meta_path if finder is not self)
            return next(filter(None, specs), None)
        if parents:
            return None
        if spec := PathFinder.find_spec(name, _INSTALLED):
            return spec
        raise ModuleNotFoundError(f"the wheel has no module {name!r}: check what the build includes")


def start() -> None:
    """In every Python of the virtualenv, as ``python -m`` puts the working folder first too."""
    options = json.loads(os.environ.get(VARIABLE, "{}"))
    if options and os.path.realpath(options["prefix"]) == os.path.realpath(sys.prefix):
        sys.meta_path.insert(0, _WheelFirst(options["modules"], options["sources"]))


def pytest_addoption() -> None:
    # The earliest hook. pytest has since put its assertion rewriter first, and that looks on sys.path.
    sys.meta_path.sort(key=lambda finder: not isinstance(finder, _WheelFirst))
    # pytest has no hook for these. Should it move them, the check below fails the layer.
    paths: Any = importlib.import_module("_pytest.pathlib")
    if by_path := getattr(paths, "_import_module_using_spec", None):
        # With --import-mode=importlib, it would load a test's parent packages from the tree.
        paths._import_module_using_spec = lambda name, *args, **keys: (
            importlib.import_module(name) if _is_shipped(name) else by_path(name, *args, **keys)
        )
    if is_same := getattr(paths, "_is_same", None):
        # --doctest-modules asks for a file of the tree, and gets the wheel's copy.
        paths._is_same = lambda asked, got: got.startswith(_INSTALLED) or is_same(asked, got)


def pytest_sessionfinish() -> None:
    sources = tuple(os.path.join(folder, "") for folder in process.options(__name__)["sources"])
    for name in filter(_is_shipped, list(sys.modules)):
        file = str(getattr(sys.modules[name], "__file__", ""))
        if file.startswith(sources) and not file.startswith(_INSTALLED):
            process.finding("wheel", f"{name} was loaded from {file}, and not from the wheel", fails=True)
            return
