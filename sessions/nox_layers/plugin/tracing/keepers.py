"""Finds the functions whose work can outlast the test that calls them.

A later test that uses the result runs none of the code that made it, so its own trace would miss that code.
It does run the code that finds the result ready, which names the place where it is stored.
"""

from __future__ import annotations

import ast
import builtins
import re
import sys

from nox_layers.plugin.tracing.guards import given_to_calls, guards
from nox_layers.plugin.tracing.syntax import Definition, called_names, chain, statements, targets

#: Always keeps: a cached function, or one that stores into something non-local.
KEEPER = "keeper"
#: Stores into an enclosing function's variables, so it keeps if that function ran outside a test.
CLOSURE = "closure"
#: Fills an attribute on first use, so it keeps if the object outlives the test.
LAZY = "lazy"

#: One of the above, and its signs: other code must use one of these names to find the result ready.
#: ``None`` if that takes no code of the project, as with ``functools.cache``.
#: Last come the parameters that hold the objects which a lazy function fills.
Role = tuple[str, list[str] | None, list[str]]

CACHING = re.compile(r"cache|memo(?!ry)|lazy|once|singleton|reify", re.IGNORECASE)
#: Such a function is translated, and never runs as Python.
COMPILING = re.compile(r"jit|vectorize|cfunc|stencil|kernel|numba|torch\.compile|tf\.function")
_MUTATING = re.compile(
    r"(append|extend|add|insert|update|setdefault|put|push|store|save|remember|register"
    r"|get_or_set|__setitem__|__setattr__)(left|item|_\w+)?|set_\w+"
)
_TELLING = re.compile(r"print|debug|info|warn(ing)?|error|exception|log|write(line)?|echo|fail|abort")
#: Programs swap these all the time, and never to save work.
_SWAPPED = {"stdin", "stdout", "stderr", "argv", "path"}
#: With these, Python itself finds the result ready, or the place has no name in the text.
_UNNAMED = {"__getattr__", "__missing__", "__get__", "__dict__", "globals"}
#: In place of an attribute, when ``self`` is itself the container.
_ITEMS = "[]"


class Scope:
    """What one function stores, and where."""

    def __init__(self, node: Definition, module: Module, outer: Scope | None, is_method: bool) -> None:
        self.node, self._module, self._outer = node, module, outer
        self.body = list(statements(node.body))
        positional = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
        self._parameters = {*positional, *(a.arg for a in node.args.kwonlyargs)}
        self._parameters |= {a.arg for a in (node.args.vararg, node.args.kwarg) if a}
        self._decorators = called_names(node.decorator_list)
        self._self = (
            positional[0] if is_method and positional and "staticmethod" not in self._decorators else None
        )
        self._locals = set(self._parameters)
        #: Local names for something that lives elsewhere.
        self._aliases: dict[str, list[str]] = {}
        if positional and (positional[0] in ("cls", "mcs") or "classmethod" in self._decorators):
            self._aliases[positional[0]] = ["__class__"]
        defaults = [*zip(reversed(positional), reversed(node.args.defaults), strict=False)]
        defaults += [
            (a.arg, d) for a, d in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True) if d
        ]
        self._aliases |= {name: ["__defaults__"] for name, d in defaults if not isinstance(d, ast.Constant)}

        self._places: set[str] = set()
        self._names: set[str] = set()
        #: The attributes of ``self`` that it stores into.
        self.attributes: set[str] = set()
        #: It keeps its own arguments, so its caller's work outlasts the test too.
        self.is_setter = False
        #: The parameters, ``self`` among them, in which it fills something on first use.
        self._filled: set[str] = set()
        self._read_body()
        self._read_guards()

    def _read_body(self) -> None:
        declared: dict[str, str] = {}
        for node in self.body:
            if isinstance(node, ast.Global | ast.Nonlocal):
                declared |= dict.fromkeys(node.names, KEEPER if isinstance(node, ast.Global) else CLOSURE)
                self._places.update(declared.values())
                self._names.update(node.names)
                continue
            if isinstance(node, Definition | ast.ClassDef):
                self._locals.add(node.name)
            elif isinstance(node, ast.Try):
                self._locals.update(handler.name for handler in node.handlers if handler.name)
            elif isinstance(node, ast.If | ast.While):
                for test in (
                    node.test,
                    getattr(node.test, "left", None),
                    getattr(node.test, "operand", None),
                ):
                    if isinstance(test, ast.NamedExpr):
                        self._bind(test.target.id, test.value)
            value = getattr(node, "value", None)
            for target in targets(node):
                if self._is_own_attribute(target) and not isinstance(node, ast.AugAssign):
                    self.attributes.update(chain(target)[1:])  # It hides any of the class's.
                elif not isinstance(target, ast.Name):
                    self._store(chain(target) or self._source(getattr(target, "value", None)), [value])
                elif target.id in declared:
                    self.is_setter |= declared[target.id] == KEEPER and self._has_argument([value])
                else:
                    self._bind(target.id, value)
            if isinstance(value, ast.Await):
                value = value.value
            if isinstance(value, ast.Call):
                self._call(value)

    def _read_guards(self) -> None:
        """No list of the calls that store is complete, so any may, if it is made when a place is empty."""
        for asked, filling in guards(self.body):
            if not filling or not self._may_last(names := self._follow(asked)):
                continue
            stored = [
                self._follow(chain(t)) for node in filling for t in targets(node) if hasattr(t, "value")
            ]
            given = [self._follow(each) for node in filling for each in given_to_calls(node)]
            if place := self._place(names):
                is_filled = any(each[: len(names)] == names for each in given) or any(map(_may_fill, filling))
                if is_filled:
                    self._filled.update(names[: place == LAZY])
                    self._store(names, list[ast.expr]())
            # An argument may live as long as any global.
            elif names in stored or (names[1:] and names in given):
                self._filled.add(names[0])
                self._names.update(names[1:][-1:])

    def _may_last(self, names: list[str]) -> bool:
        root = names[0]
        if root in self._locals:
            return root in self._parameters and names != [self._self]
        is_module = root in self._module.imported and (len(names) == 1 or root in sys.stdlib_module_names)
        return not is_module and not hasattr(builtins, root)

    def _is_own_attribute(self, target: ast.expr) -> bool:
        match target:
            case ast.Attribute(ast.Name(name)):
                return name == self._self and name not in self._aliases
        return False

    def _bind(self, name: str, value: ast.expr | None) -> None:
        source = self._follow(self._source(value))
        if source and self._place(source):
            self._aliases[name] = source
        self._locals.add(name)

    def _source(self, value: ast.expr | None) -> list[str]:
        if (
            isinstance(value, ast.Call)
            and (called := chain(value.func))
            and called[-1] in self._module.getters
        ):
            return ["__returned__", self._module.getters[called[-1]]]
        return chain(value) if value else []

    def _call(self, call: ast.Call) -> None:
        match call:
            case ast.Call(
                ast.Name("setattr") | ast.Attribute(ast.Name("object"), "__setattr__"), [owner, name, value]
            ):
                attribute = str(name.value) if isinstance(name, ast.Constant) else "__dict__"
                self._store([*found, attribute] if (found := chain(owner)) else [], [value])
            # With one argument, `set` belongs to an event or a context variable.
            case ast.Call(ast.Attribute(owner, name), args) if _MUTATING.fullmatch(name) or (
                name == "set" and len(args) > 1
            ):
                if args and self._is_builtin(owner):  # As in `dict.update(self, more)`.
                    owner, *args = args
                found = self._source(owner)
                # `numpy.append(a, b)` changes nothing in numpy.
                args = [*args, *(each.value for each in call.keywords)]
                if args and (len(found) != 1 or found[0] not in self._module.imported):
                    self._store(found, args)

    def _is_builtin(self, node: ast.expr) -> bool:
        name = node.id if isinstance(node, ast.Name) else ""
        return isinstance(getattr(builtins, name, None), type) and name not in self._locals

    def _follow(self, names: list[str]) -> list[str]:
        return [*self._aliases.get(names[0], names[:1]), *names[1:]] if names else []

    def _place(self, names: list[str]) -> str | None:
        if names[0] == "sys" and not _SWAPPED.isdisjoint(names[1:2]):
            return None
        if "__class__" in names[:2]:
            return KEEPER
        if names[0] == self._self:
            return KEEPER if names[1:] and names[1] in self._module.class_containers else LAZY
        if names[0] in self._locals:
            return None
        outer = self._outer
        while outer and names[0] not in outer._locals:
            outer = outer._outer
        if outer is None:
            return KEEPER
        return KEEPER if outer._place(outer._follow(names)) == KEEPER else CLOSURE

    def _store(self, names: list[str], values: list[ast.expr] | list[ast.expr | None]) -> None:
        if not (names := self._follow(names)) or not (place := self._place(names)):
            return
        if place == LAZY:
            self.attributes.update(names[1:2] or [_ITEMS])
        else:
            self._places.add(place)
            # A library has other ways to ask, such as `os.getenv`. Who asks so still names this function.
            self._names.update([self.node.name, *names[1:]] if names[0] in self._module.imported else names)
            self.is_setter |= place == KEEPER and self._has_argument(values)

    def _has_argument(self, values: list[ast.expr] | list[ast.expr | None]) -> bool:
        """Whether a parameter is stored as it came, alone or in a container."""
        pending: list[ast.expr | None] = list(values)
        for value in pending:
            if isinstance(value, ast.Name) and value.id in self._parameters and value.id != self._self:
                return True
            pending += getattr(value, "elts", None) or getattr(value, "values", [])
        return False

    def role(self, siblings: dict[str, Scope]) -> Role | None:
        """``siblings`` are the other methods of its class."""
        cached = CACHING.search(self._decorators) or self.node.name in self._module.cached
        if cached and self._self and re.search("propert|reify|attr", self._decorators):
            return KEEPER if "class" in self._decorators else LAZY, None, [self._self]
        if cached or CLOSURE in self._places:
            is_local = KEEPER not in self._places and self._outer
            return (CLOSURE, [], []) if is_local else (KEEPER, None, [])
        stored = self._stored(siblings)
        names = self._names | stored
        is_named = _UNNAMED.isdisjoint([*names, self.node.name])
        signs = sorted(names - {"__class__", self._self}) if is_named else None
        if KEEPER in self._places:
            return KEEPER, signs, []
        filled = self._filled | ({self._self} if self._self and self._asks(stored) else set())
        if self.node.name == "__init__":
            filled.discard(self._self or "")
        return (LAZY, signs, sorted(filled)) if filled else None

    def _stored(self, siblings: dict[str, Scope]) -> set[str]:
        """The attributes that it, or a method that it calls, fills."""
        stored = set(self.attributes)
        for node in self.body:
            if isinstance(call := getattr(node, "value", None), ast.Call | ast.Await):
                called = chain(getattr(getattr(call, "value", call), "func", call))
                if len(called) == 2 and called[0] == self._self and called[1] in siblings:
                    stored |= siblings[called[1]].attributes
        return stored

    def _asks(self, stored: set[str]) -> bool:
        """Whether it asks about one of these attributes."""
        if not stored or "__dict__" in stored or self.node.name in ("__getattr__", "__missing__"):
            return bool(stored) or self.node.name == "__missing__"
        for node in self.body:
            tests: list[ast.AST] = []
            if isinstance(node, ast.If):
                tests = [node.test]
            elif isinstance(node, ast.Try | ast.With):
                first = node.body[0]
                tests = [first.value] if isinstance(first, ast.Return | ast.Assign) and first.value else []
            elif isinstance(value := getattr(node, "value", None), ast.BoolOp | ast.IfExp):
                tests = [value]
            elif isinstance(value, ast.Call) and getattr(value.func, "attr", "") == "setdefault":
                tests = [value.func]
            for part in (part for question in tests for part in ast.walk(question)):
                if isinstance(part, ast.Constant) and part.value in stored:
                    return True
                if _ITEMS in stored and isinstance(part, ast.Compare | ast.Subscript | ast.Call):
                    if chain(part.comparators[0] if isinstance(part, ast.Compare) else part) == [self._self]:
                        return True
                elif isinstance(part, ast.Name | ast.Attribute):
                    names = self._follow(chain(part))
                    if names[1:] and names[0] == self._self and names[1] in stored:
                        return True
        return False


def _may_fill(node: ast.stmt) -> bool:
    """Whether it is a call made for its effect, and not just to tell of something."""
    match node:
        case ast.Expr(ast.Call(function) | ast.Await(ast.Call(function))):
            return not _TELLING.fullmatch("".join(chain(function)[-1:]))
    return False


class Module:
    """What a module's own statements tell about the functions in it."""

    def __init__(self, body: list[ast.stmt]) -> None:
        #: Names bound by ``import x``.
        self.imported: set[str] = set()
        #: Functions wrapped as in ``load = cache(_load)``.
        self.cached: set[str] = set()
        self.compiled: set[str] = set()
        #: Functions that hand out one of the module's own variables, and which.
        self.getters: dict[str, str] = {}
        #: Class attributes such as ``seen = {}``, which every instance shares.
        self.class_containers: set[str] = set()
        variables = {t.id for node in body for t in targets(node) if isinstance(t, ast.Name)}
        for node in body:
            match node:
                case ast.Import(names):
                    self.imported.update(name.asname or name.name.partition(".")[0] for name in names)
                case ast.Assign(value=ast.Call(func, args)) | ast.AnnAssign(value=ast.Call(func, args)):
                    wrapped = [name for argument in args for name in chain(argument)[-1:]]
                    self.cached.update(wrapped if CACHING.search(called_names([func])) else ())
                    self.compiled.update(wrapped if COMPILING.search(called_names([func])) else ())
                case ast.FunctionDef(name, body=[*_, ast.Return(ast.Name(returned))]) if (
                    returned in variables
                ):
                    self.getters[name] = returned
                case ast.ClassDef(body=members):
                    for member in members:
                        if isinstance(getattr(member, "value", None), ast.Dict | ast.List | ast.Set):
                            self.class_containers.update(name for t in targets(member) for name in chain(t))
