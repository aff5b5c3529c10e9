"""A plugin's plugin.json, and the files that it declares."""

from __future__ import annotations

import ast
import difflib
import os
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.json_input import read_json

FILE = "plugin.json"
FORMAT_VERSION = 1
ID = r"[a-z][a-z0-9]*([._-][a-z0-9]+)*"
#: The capabilities that need a permission of the same name, unless the host says otherwise.
PERMISSIONS = ("net", "ai", "secrets", "files", "auth", "voice", "system")

_REQUIRED = {
    "id": (ID, 'lower-case words, such as "water-reminder"'),
    "name": (r".*\S.*", "one line of text"),
    "version": (r"\d+\.\d+\.\d+([-+][\w.+-]+)?", 'a version such as "1.0.0"'),
    "entry": (r".+\.py", 'a Python file, such as "plugin.py"'),
}
_LISTS = ("permissions", "files")
_KEYS = (*_REQUIRED, *_LISTS, "manifest_version", "description")


def read(where: Path, permissions: Collection[str] = PERMISSIONS) -> tuple[Path, dict[str, Any]]:
    """The plugin's folder and its manifest. Every problem is named at once, and no code is run."""
    file = where / FILE if where.is_dir() else where
    if not file.is_file():
        raise UserError(f"{file} does not exist: give a plugin's folder, or make one with `plugin new`")
    manifest = read_json(file, most_mib=1)
    if not isinstance(manifest, dict):
        raise UserError(f"{file} must hold a JSON object, with {', '.join(_REQUIRED)}")
    if problems := list(_problems(manifest, file.parent, permissions)):
        raise UserError("\n  ".join([f"{file} is not valid:", *problems]))
    return file.parent, manifest


def _problems(manifest: dict[str, Any], folder: Path, permissions: Collection[str]) -> Iterator[str]:
    if manifest.get("manifest_version", FORMAT_VERSION) != FORMAT_VERSION:
        yield f"manifest_version must be the number {FORMAT_VERSION}; a later one needs a newer nox-layers"
    for key in manifest:
        # Other keys are the host's own business, unless they look like a slip.
        if key not in _KEYS and (meant := difflib.get_close_matches(key.strip().lower(), _KEYS, 1, 0.85)):
            yield f"{key!r} is not a key. Did you mean {meant[0]!r}?"
    for key, (pattern, described) in _REQUIRED.items():
        if key not in manifest:
            yield f"{key} is missing: give {described}"
        elif not isinstance(manifest[key], str) or not re.fullmatch(pattern, manifest[key]):
            yield f"{key} must be {described}, not {reprlib.repr(manifest[key])}"
        elif key == "entry" and (
            problem := _file_problem(folder, manifest[key]) or _entry_problem(folder, manifest[key])
        ):
            yield f"entry: {problem}"
    for key in _LISTS:
        names = manifest.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            yield f"{key} must be a list of strings, not {reprlib.repr(names)}"
        elif key == "files":
            yield from (f"files: {problem}" for name in names if (problem := _file_problem(folder, name)))
        else:
            unknown = [name for name in names if name not in permissions]
            yield from (f"permissions: the host has no {n!r}. {nearest(n, permissions)}" for n in unknown)


def _file_problem(folder: Path, name: str) -> str | None:
    if "\\" in name or "\0" in name:
        return f"{name!r} would not open everywhere: separate folders with /"
    if PureWindowsPath(name).anchor or not (folder / name).resolve().is_relative_to(folder.resolve()):
        return f"{name!r} is outside the plugin's folder"
    # By listing, because a name in the wrong case opens on macOS and Windows but not on Linux.
    for part in Path(os.path.normpath(name)).parts:
        present = {_composed(entry): entry for entry in os.listdir(folder)} if folder.is_dir() else {}
        if _composed(part) not in present:
            close = difflib.get_close_matches(part.lower(), {entry.lower() for entry in present}, 1)
            meant = [entry for entry in present if entry.lower() in close]
            return f"{name!r} does not exist" + (f". Did you mean {meant[0]!r}?" if meant else "")
        folder /= present[_composed(part)]
    return None if folder.is_file() else f"{name!r} is not a file"


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _entry_problem(folder: Path, name: str) -> str | None:
    try:
        tree = ast.parse((folder / name).read_bytes(), name)
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError) as error:
        return f"{name} does not parse: {error}"
    pending: list[ast.AST] = [tree]
    while pending:
        match pending.pop():
            case ast.FunctionDef(name="start") | ast.AsyncFunctionDef(name="start"):
                return None
            case ast.alias(name="start", asname=None) | ast.alias(asname="start"):
                return None
            case ast.Name(id="start", ctx=ast.Store()):
                return None
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                pass
            case node:
                pending += ast.iter_child_nodes(node)
    return f"{name} does not define start(host)"
