"""Keeps imports on the installed wheel, although pytest puts the source tree first on ``sys.path``."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_TESTS = re.compile(r"(^|\.)(tests?|conftest|test_\w*|\w*_test)(\.|$)")


class _WheelFirst:
    def __init__(self, modules: list[str], sources: list[str]) -> None:
        self.modules, self.sources = set(modules), sources
        self.installed = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        *parents, _ = parts = name.split(".")
        if parts[0] not in self.modules:
            return None
        if _TESTS.search(name):
            # Tests inside the package come from the tree, where pytest collects them.
            spec = PathFinder.find_spec(name, [os.path.join(folder, *parents) for folder in self.sources])
            is_module = spec and not spec.submodule_search_locations
            if spec and not (is_module and path and os.path.dirname(spec.origin or "") in path):
                return spec
            return None
        return None if parents else PathFinder.find_spec(name, self.installed)


def begin(name: str, options: dict[str, Any]) -> None:
    if not any(isinstance(finder, _WheelFirst) for finder in sys.meta_path):
        sys.meta_path.insert(0, _WheelFirst(options["modules"], options["sources"]))


def pytest_addoption() -> None:
    # The earliest hook. pytest has since put its assertion rewriter first, and that looks on sys.path.
    sys.meta_path.sort(key=lambda finder: not isinstance(finder, _WheelFirst))
