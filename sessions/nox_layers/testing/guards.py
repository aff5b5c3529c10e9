"""Forbids calls and imports outside the places that are allowed them."""

from __future__ import annotations

import ast
import fnmatch
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nox_layers.errors import UserError

Names = str | Iterable[str]

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTERS = ("importlib.import_module", "__import__")


class _Use(NamedTuple):
    file: str
    line: int
    #: The classes and functions around it, joined by dots.
    scope: str
    what: str


def forbid(
    paths: str | Path | Iterable[str | Path], *, calls: Names = (), imports: Names = (), allow: Names = ()
) -> None:
    """Fail if a Python file under ``paths`` makes one of the ``calls`` or ``imports``.

    ``allow`` lists "file.py", "folder", globs and "file.py::Class.method". Each must still be needed.
    """
    __tracebackhide__ = True
    rules = _Rules([call.removesuffix("()") for call in _listed(calls)], _listed(imports))
    roots = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not roots:
        raise UserError("forbid was given no paths")
    entries = _listed(allow)
    unneeded, problems = set(entries), []
    for root in roots:
        for file in _files(root):
            for use in rules.uses(file):
                allowing = {entry for entry in entries if _allows(entry, use, root)}
                unneeded -= allowing
                if not allowing:
                    problems.append(f"{use.file}:{use.line}: {use.what}{use.scope and f' in {use.scope}'}")
    problems += [f"{entry!r} is allowed, but no longer does this: remove it" for entry in sorted(unneeded)]
    if problems:
        raise AssertionError("\n  ".join([f"forbidden: {rules}", *dict.fromkeys(problems)]))


def _listed(names: Names) -> list[str]:
    return [str(name).strip() for name in ([names] if isinstance(names, str | os.PathLike) else names)]


def _files(root: Path) -> list[Path]:
    found = [root] if root.is_file() else []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "." and name != "node_modules"]
        if "pyvenv.cfg" in names:
            inner.clear()
        found += [Path(folder, name) for name in names if name.lower().endswith((".py", ".pyw"))]
    if not found:
        raise UserError(f"{root.absolute()} has no Python files, so the guard would check nothing")
    return sorted(found)


def _allows(entry: str, use: _Use, root: Path) -> bool:
    place, _, scope = entry.replace("\\", "/").partition("::")
    if scope and not f"{use.scope}.".startswith(f"{scope.replace('::', '.')}."):
        return False
    # From the working folder, from the guarded folder, or from beside it.
    for base in ("", root, root.parent):
        pattern, name = os.path.abspath(os.path.join(base, place)), os.path.abspath(use.file)
        if f"{name}{os.sep}".startswith(f"{pattern}{os.sep}"):
            return True
        if fnmatch.fnmatch(os.path.relpath(name, base or "."), place):
            return True
    return False


class _Rules:
    def __init__(self, calls: list[str], imports: list[str]) -> None:
        if not calls and not imports:
            raise UserError("forbid needs calls=, imports= or both")
        for name in (*calls, *imports):
            if not re.fullmatch(r"[\w*]+(\.[\w*]+)*", name):
                raise UserError(f"{name!r} is not a dotted name, such as 'conn.commit' or '*.commit'")
        self.calls, self.imports = calls, imports
        # "conn.commit" covers self.conn.commit, but "eval" does not cover model.eval.
        self._call = _any_of([*calls, *(f"*.{call}" for call in calls if "." in call)])
        self._import = _any_of([*imports, *(f"{name}.*" for name in imports)])
        # A file that uses a name holds its last word, unless that word is its own package's.
        self._words = [
            max(name.rpartition(".")[2].split("*"), key=len).encode() for name in (*calls, *imports)
        ]

    def __str__(self) -> str:
        return ", ".join(
            [*(f"{call}()" for call in self.calls), *(f"import {name}" for name in self.imports)]
        )

    def uses(self, file: Path) -> Iterator[_Use]:
        source = file.read_bytes()
        searched = source + os.fsencode(file.absolute() if self.imports else "")
        if not any(word in searched or not word.isascii() for word in self._words):
            return
        nodes = list(_nodes(_parse(source, file)))
        meanings: dict[str, set[str]] = {}
        for node, scope in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias, full, bound, meaning in _imported(node, file):
                    meanings.setdefault(bound, set()).add(meaning)
                    if self._import.match(full):
                        yield _Use(file.as_posix(), alias.lineno, scope, f"import {full}")
        for node, scope in nodes:
            if isinstance(node, ast.Call):
                written = _dotted(node.func)
                first, dot, rest = written.partition(".")
                names = {written, *(f"{meaning}{dot}{rest}" for meaning in meanings.get(first, ()))}
                names |= {star.replace("*", written) for star in meanings.get("*", ())}
                if any(map(self._call.match, names)):
                    yield _Use(file.as_posix(), node.lineno, scope, f"{written}()")
                match node.args:
                    case [ast.Constant(str(name)), *_] if names & {*_IMPORTERS} and self._import.match(name):
                        yield _Use(file.as_posix(), node.lineno, scope, f"import {name}")


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def _parse(source: bytes, file: Path) -> ast.AST:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source, str(file))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UserError(f"cannot check {file}, which this Python does not parse: {error}") from None


def _nodes(tree: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """The calls and imports, in the order written, each with its scope."""
    pending = [(tree, "")]
    while pending:
        node, scope = pending.pop()
        if isinstance(node, (ast.Call, ast.Import, ast.ImportFrom)):
            yield node, scope
        elif isinstance(node, _SCOPES):
            scope = f"{scope}.{node.name}".lstrip(".")
        if not isinstance(node, (ast.Name, ast.Constant)):
            pending += [(child, scope) for child in ast.iter_child_nodes(node)][::-1]


def _imported(node: ast.Import | ast.ImportFrom, file: Path) -> Iterator[tuple[ast.alias, str, str, str]]:
    """For each name: what it imports in full, the name that it binds, and what that name means."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias, alias.name, alias.asname or top, alias.name if alias.asname else top
        else:
            full = ".".join(filter(None, [*_package(file, node.level), node.module, alias.name]))
            yield alias, full, alias.asname or alias.name, full


def _package(file: Path, level: int) -> list[str]:
    """What the dots of a relative import stand for."""
    if not level:
        return []
    folders = list(file.absolute().parents)[level - 1 :]
    count = 1
    while count < len(folders) and (folders[count] / "__init__.py").exists():
        count += 1
    return [folder.name for folder in reversed(folders[:count])]


def _dotted(node: ast.expr) -> str:
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "(...)", *reversed(names)])
