"""Finds tests' imports of project modules and names that no longer exist, without running anything."""

import ast
import functools
import posixpath
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from nox_layers.impact import git
from nox_layers.impact.groups import Groups
from nox_layers.plugin.tracing.syntax import Definition, blocks, statements

_SUFFIXES = (".py", ".pyi", ".pyx", ".so", ".pyd", ".c")


class Modules:
    """A module is named by its path from the root, with no suffix."""

    def __init__(self, groups: Groups) -> None:
        self._root = groups.project.root
        self._files = set(groups.files)
        sources = [file for file in groups.files if file.endswith(_SUFFIXES)]
        self._modules = {
            posixpath.join(posixpath.dirname(file), Path(file).name.partition(".")[0]) for file in sources
        }
        self._modules |= {parent.as_posix() for file in sources for parent in Path(file).parents}
        starts = {self._root, *(layer.folder for layer in groups.project.layers.values())}
        folders = [start / name for start in sorted(starts) for name in ("src", "lib", ".")]
        self._roots = [f.relative_to(self._root).as_posix() for f in folders if f.is_relative_to(self._root)]
        self._names = functools.cache(self._read_names)

    def _read_names(self, file: str) -> tuple[set[str], list[ast.ImportFrom]]:
        tree = self.parse(file)
        return ({"*"}, []) if isinstance(tree, SyntaxError) else _bound_names(tree)

    def parse(self, file: str) -> ast.Module | SyntaxError:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse((self._root / file).read_bytes())
        except SyntaxError as error:
            return error
        except (OSError, ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error))

    def roots(self, file: str) -> list[str]:
        """Where an absolute import may start. pytest adds the nearest folder that is no package."""
        folders = (parent.as_posix() for parent in Path(file).parents)
        return [next((f for f in folders if f"{f}/__init__.py" not in self._files), "."), *self._roots]

    def locate(self, file: str, name: str, level: int) -> str | None:
        """Where the module would be, if it is the project's."""
        if level:
            return _join(file, *[".."] * level, *name.split("."))
        top = name.partition(".")[0]
        starts = [root for root in self.roots(file) if _join(root, top) in self._modules]
        places = [_join(root, *name.split(".")) for root in starts]
        # A plain folder yields to any installed package of its name, as tests/redis/ does.
        is_ours = any(self._file(_join(root, top)) or Path(root).name == "src" for root in starts)
        found = next((place for place in places if place in self._modules and self._file(place)), None)
        return found or (places[0] if is_ours else None)

    def _file(self, module: str) -> str | None:
        return next((file for file in (f"{module}/__init__.py", f"{module}.py") if file in self._files), None)

    def exists(self, module: str) -> bool:
        return module in self._modules

    def has(self, module: str, name: str, trail: tuple[str, ...] = ()) -> bool:
        """False only if we are sure."""
        if (
            name.startswith("__") and name.endswith("__") and name != "__version__"
        ) or f"{module}/{name}" in self._modules:
            return True
        if (file := self._file(module)) is None:
            return not (self._root / module).is_dir()
        bound, stars = self._names(file)
        others = [self.locate(file, star.module or "", star.level) for star in stars]
        return not bound.isdisjoint({name, "__getattr__", "*"}) or any(
            other is None or (other not in trail and self.has(other, name, (*trail, module)))
            for other in others
        )

    @functools.cached_property
    def deleted(self) -> set[str]:
        """Top-level modules that git remembers. Nothing else tells them from third parties' packages."""
        try:
            args = ["--diff-filter=D", "--name-only", "--no-renames", "--relative", "-z"]
            files = git.names(self._root, "log", "--format=", "-n", "500", *args, "--", "*.py")
            files += git.names(self._root, "diff", *args, "HEAD", "--", "*.py")
        except git.GitError:
            return set()
        return {
            file.strip().removesuffix("/__init__.py").removesuffix(".py") for file in files
        } - self._modules


def _join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def _bound_names(tree: ast.Module) -> tuple[set[str], list[ast.ImportFrom]]:
    """With ``*`` among them if the module can make up names."""
    names: set[str] = set()
    stars = []
    for node in statements(tree.body):
        if isinstance(node, Definition | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            stars.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
        else:
            names.update(
                n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            )
    for part in ast.walk(tree):
        if isinstance(part, ast.Global):
            names.update(part.names)
        elif getattr(part, "id", None) in ("globals", "exec") or getattr(part, "attr", None) == "modules":
            names.add("*")
    return names, stars


def _required_imports(body: list[ast.stmt]) -> Iterator[ast.Import | ast.ImportFrom]:
    """Not those that the test expects to fail."""
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif (inner := blocks(node)) and not _expects_import_error(node):
            yield from _required_imports(inner)


def _expects_import_error(node: ast.stmt) -> bool:
    guards = (
        [each.type for each in node.handlers] if isinstance(node, ast.Try) else getattr(node, "items", [])
    )
    return any(not each or re.search("ImportError|ModuleNotFoundError", ast.unparse(each)) for each in guards)


def broken_imports(groups: Groups) -> Iterator[str]:
    modules = Modules(groups)
    folders = {parent.as_posix() for file in groups.test_files for parent in Path(file).parents}
    conftests = [file for folder in folders if (file := _join(folder, "conftest.py")) in groups.files]
    for file in sorted([*groups.test_files, *conftests]):
        if isinstance(tree := modules.parse(file), SyntaxError):
            yield f"{file}:{tree.lineno or 1}: cannot be parsed ({tree.msg}), so its imports were not checked"
            continue
        for node in _required_imports(tree.body):
            yield from (
                f"{file}:{node.lineno}: imports {missing}, which no longer exists: update the test"
                for missing in _missing(modules, file, node)
            )


def _missing(modules: Modules, file: str, node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    level = node.level if isinstance(node, ast.ImportFrom) else 0
    for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]:
        top, shown = name.partition(".")[0], "." * level + name
        if not level and top in sys.stdlib_module_names:
            continue
        if (module := modules.locate(file, name, level)) is None:
            if any(_join(root, top) in modules.deleted for root in modules.roots(file)):
                yield shown
        elif not modules.exists(module):
            yield shown
        elif isinstance(node, ast.ImportFrom):
            wanted = (alias.name for alias in node.names if alias.name != "*")
            yield from (f"{each} from {shown}" for each in wanted if not modules.has(module, each))
