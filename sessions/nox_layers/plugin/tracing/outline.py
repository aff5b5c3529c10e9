"""Splits a Python file into its functions' bodies and its outline: the text outside them.

Both the tracer and nox's process use it, perhaps on different Pythons, so digests are of text.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import hashlib
import json
import re
import sys
import warnings
from collections.abc import Iterable
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from nox_layers.plugin.tracing import FORMAT_VERSION, keepers
from nox_layers.plugin.tracing.places import is_test_file
from nox_layers.plugin.tracing.syntax import Definition, blocks, called_names, chain, statements, targets
from nox_layers.system.files import write_atomically

#: In place of a module's name: code that can reach any module.
ANY_MODULE = "*"

_DOTTED = re.compile(r"""["']([A-Za-z_]\w*(?:\.\w+)+|[A-Za-z_]\w*(?=:\w))[:\w.]*["']""")
_FILE_NAME = re.compile(r"""["'/]([\w-][\w.-]*\.(?!py["'])[A-Za-z]\w{0,7})["']""")
_DYNAMIC = (
    *("__import__", "sys.modules", "exec(", " eval(", "doctest.", "pickle.load"),
    *("import_string(", "(import_string", "= import_string", "import_string as"),
)


class Function(NamedTuple):
    first_line: int
    last_line: int
    name: str
    digest: str
    imports: list[str]
    is_test: bool


class Outline(NamedTuple):
    digest: str
    #: Of the statements that change other modules on import; empty if there are none.
    effects: str
    #: Those statements may use what the project's code gives them.
    are_effects_fed: bool
    #: A relative import keeps its dots. A name after ``/`` is of a file that the text mentions.
    imports: list[str]
    #: Not those inside other functions, which count as their text. In the order of their lines.
    functions: list[Function]
    #: A role from ``keepers``, by the first line of a function at any depth.
    roles: dict[str, keepers.Role]
    setters: list[str]
    #: What the text outside its functions uses, and so may pass on under another name.
    names: list[str]

    def digests(self) -> dict[tuple[str, str], str]:
        """By the kind and name of each input."""
        found = {("function", function.name): function.digest for function in self.functions}
        return found | {("module", ""): self.digest, ("effects", ""): self.effects}


def digest(data: str | bytes) -> str:
    data = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def load(path: str, cache: str) -> Outline:
    """Raises ``OSError`` or ``SyntaxError``."""
    source = Path(path).read_bytes()
    stamp, entry = f"{FORMAT_VERSION} {digest(source)}", Path(cache, digest(path))
    with contextlib.suppress(OSError, ValueError, TypeError):
        saved_stamp, fields = json.loads(entry.read_bytes())
        if saved_stamp == stamp:
            saved = Outline(*fields)
            return saved._replace(functions=[Function(*function) for function in saved.functions])
    outline = parse(source, path)
    with contextlib.suppress(OSError):
        write_atomically(entry, json.dumps([stamp, outline], separators=(",", ":")).encode())
    return outline


def parse(source: bytes, path: str) -> Outline:
    try:
        text = decode_source(source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
        return _Reader(text, tree, is_test_file(path)).outline()
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


class _Reader:
    def __init__(self, text: str, tree: ast.Module, is_test_file: bool) -> None:
        self._lines, self._tree, self._is_test_file = text.split("\n"), tree, is_test_file
        self._top = list(statements(tree.body))
        self._module = keepers.Module(self._top)
        #: The lines of the outline; a function's body is blanked, and noted by what shows without a call.
        self._outside: list[str | None] = list(self._lines)
        self._functions: dict[str, Function] = {}
        self._roles: dict[str, keepers.Role] = {}
        self._setters: list[str] = []
        self._import_nodes: list[ast.stmt] = []

    def outline(self) -> Outline:
        self._read_scope(self._top, "")
        kept = (self._outside[_first_line(node) - 1 : node.end_lineno] for node in self._tree.body)
        text = "\n".join(line for lines in kept for line in lines if line is not None)
        imports = _imports(self._import_nodes, text)
        functions = sorted(self._functions.values())
        names = sorted(_used_names(self._tree.body))
        return Outline(digest(text), *self._effects(), imports, functions, self._roles, self._setters, names)

    def _text(self, first: ast.stmt, last: ast.stmt) -> str:
        return "\n".join(self._lines[_first_line(first) - 1 : last.end_lineno])

    def _read_scope(self, body: list[ast.stmt], prefix: str) -> None:
        self._import_nodes += body
        scopes = []
        for node in body:
            if isinstance(node, ast.ClassDef):
                self._read_scope(list(statements(node.body)), f"{prefix}{node.name}.")
            elif isinstance(node, Definition):
                is_test = self._is_test_file and node.name.startswith("test")
                self._read_function(node, prefix + node.name, is_test)
                # What one test leaves for another is a fault of the suite, and no cache.
                if not is_test:
                    scopes.append(keepers.Scope(node, self._module, None, is_method=bool(prefix)))
        self._assign_roles(scopes)
        self._setters += [scope.node.name for scope in scopes if scope.is_setter]

    def _assign_roles(self, scopes: list[keepers.Scope]) -> None:
        siblings = {scope.node.name: scope for scope in scopes}
        for scope in scopes:
            if role := scope.role(siblings):
                self._roles[str(_first_line(scope.node))] = role
            for node in scope.body:
                is_class = isinstance(node, ast.ClassDef)
                inner = [
                    n
                    for n in (node.body if isinstance(node, ast.ClassDef) else [node])
                    if isinstance(n, Definition)
                ]
                if inner:
                    self._assign_roles([keepers.Scope(n, self._module, scope, is_class) for n in inner])

    def _read_function(self, node: Definition, name: str, is_test: bool) -> None:
        # A docstring is read without a call, as by a command's --help.
        body = node.body[1:] if ast.get_docstring(node, clean=False) is not None else node.body
        text = self._text(body[0], body[-1]) if body else ""
        is_compiled = node.name in self._module.compiled or keepers.COMPILING.search(
            called_names(node.decorator_list)
        )
        if body and not is_compiled:
            first, last = _first_line(body[0]) - 1, node.end_lineno or 0
            shares_a_line = self._lines[first].encode()[: body[0].col_offset].strip(b" \t\f@")
            first += bool(shares_a_line)
            if first < last:
                self._outside[first:last] = [None] * (last - first)
                self._outside[first] = "yield" if re.search(r"\byield\b", text) else ""
        while name in self._functions:
            name += "'"
        imports = _imports(_all_statements(body) if "import " in text else [], text)
        self._functions[name] = Function(
            _first_line(node), node.end_lineno or 0, name, digest(text), imports, is_test
        )

    def _effects(self) -> tuple[str, bool]:
        own = {t.id for node in self._top for t in targets(node) if isinstance(t, ast.Name)}
        own |= {node.name for node in self._top if isinstance(node, Definition | ast.ClassDef)}

        def is_effect(node: ast.stmt) -> bool:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                called = chain(node.value.func)
                return len(called) < 2 or called[0] not in (*own, "pytest")
            return (isinstance(node, ast.Delete) and not isinstance(node.targets[0], ast.Name)) or any(
                not isinstance(t, ast.Name) and own.isdisjoint(chain(t)[:1]) for t in targets(node)
            )

        plain = [
            node
            for node in self._tree.body
            if not isinstance(node, Definition | ast.ClassDef | ast.Import | ast.ImportFrom)
            and not (isinstance(node, ast.If) and "__main__" in self._lines[node.lineno - 1])
        ]
        effects = [node for node in plain if any(map(is_effect, statements([node])))]
        # As in `sys.path.insert(0, os.path.dirname(__file__))`.
        standard = {*(self._module.imported & sys.stdlib_module_names), *vars(builtins), "__file__"} - own
        standard -= {n.asname or n.name for i in self._top if isinstance(i, ast.ImportFrom) for n in i.names}
        parts = (part for node in effects for part in ast.walk(node))
        is_fed = any(isinstance(part, ast.Name) and part.id not in standard for part in parts)
        text = "\n".join(self._text(node, node) for node in (plain if is_fed else effects))
        return text and digest(text), is_fed


def _first_line(node: ast.stmt) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else node.lineno


def _all_statements(body: list[ast.stmt]) -> Iterable[ast.stmt]:
    for node in body:
        yield node
        yield from _all_statements(blocks(node))


def _used_names(body: list[ast.stmt]) -> set[str]:
    """Outside the bodies of functions."""
    found, pending = set(), list[ast.AST](body)
    for node in pending:
        match node:
            case ast.Constant():
                continue
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                pending += [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)]
                continue
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name):
                found.add(name)
            case ast.alias(name, str(other)) if name != other:
                found.update([name, other])
        pending += ast.iter_child_nodes(node)
    return found


def _imports(nodes: Iterable[ast.stmt], text: str) -> list[str]:
    """The modules that code may use. A string counts if it could be one's name, as in ``patch("a.b")``."""
    found = {*_DOTTED.findall(text), *(f"/{name}" for name in _FILE_NAME.findall(text))}
    if any(word in text for word in _DYNAMIC):
        found.add(ANY_MODULE)
    for node in nodes:
        if isinstance(node, ast.Import):
            found.update(name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            found.update(base + name.name for name in node.names)
    return sorted(found)
