"""Loads what users name as "package.module:name" or "path/to/file.py:name"."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from nox_layers.errors import UserError, nearest


def load(reference: str, folder: Path) -> Any:
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise UserError(f"{reference!r} names nothing: write 'package.module:name' or 'path/file.py:name'")
    file = folder / (where if where.endswith(".py") else f"{where.replace('.', '/')}.py")
    if where.endswith(".py"):
        module = _imported(file) or run_file(file)
    else:
        try:
            module = importlib.import_module(where)
        except ModuleNotFoundError as error:
            if not f"{where}.".startswith(f"{error.name}."):
                raise
            # A tests folder is seldom importable.
            module = _imported(file) or run_file(file)
    if not hasattr(module, name):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise UserError(f"{where} has no {name!r}. {nearest(name, public)}")
    return getattr(module, name)


def _imported(file: Path) -> ModuleType | None:
    """A second copy of a module would have other classes and other state."""
    for module in list(sys.modules.values()):
        known = (
            object.__getattribute__(module, "__dict__").get("__file__") if type(module) is ModuleType else ""
        )
        if known and known.endswith(file.name) and Path(known).resolve() == file.resolve():
            return module
    return None


def run_file(file: Path) -> ModuleType:
    """A fresh module, as a package of its folder so that ``from . import sibling`` works."""
    if not file.is_file():
        raise UserError(f"{file} does not exist")
    name = f"_nox_layers_{os.urandom(4).hex()}"
    spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
