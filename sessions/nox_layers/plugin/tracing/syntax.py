"""Questions about a syntax tree, for those who read Python without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


def blocks(node: ast.stmt) -> list[ast.stmt]:
    """The statements directly inside one."""
    if "body" not in node._fields and "cases" not in node._fields:
        return []
    return [inner for block in _BLOCKS for inner in getattr(node, block, [])]


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement of one scope: in its blocks, but not in the functions and classes that it defines."""
    for node in body:
        yield node
        if not isinstance(node, Definition | ast.ClassDef) and (inner := blocks(node)):
            yield from statements(inner)


def chain(node: ast.expr) -> list[str]:
    """``a.b[k].get(x).c`` gives a, b, c. Empty unless it reaches into something with a name."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(value, attribute):
            return [*found, attribute] if (found := chain(value)) else []
        case ast.Subscript(value) | ast.Await(value) | ast.NamedExpr(_, value):
            return chain(value)
        case ast.Call(ast.Attribute(_, "get"), [ast.Constant(None)]):  # Of a context variable.
            return []
        case ast.Call(ast.Attribute(value, "get" | "setdefault"), [_, *_]):
            return chain(value)
        case ast.Call(ast.Name("getattr" | "vars"), [value, *_]):
            return [*found, "__dict__"] if (found := chain(value)) else []
        case ast.Call(ast.Name("type"), [value]):
            return [*found, "__class__"] if (found := chain(value)) else []
        case ast.Call(ast.Name("globals")):
            return ["globals"]
    return []


def called_names(decorators: list[ast.expr]) -> str:
    return " ".join(".".join(chain(getattr(each, "func", each))) for each in decorators)


def targets(node: ast.stmt) -> Iterator[ast.expr]:
    """What a statement assigns to."""
    match node:
        case ast.Assign(found):
            pending = list(found)
        case ast.AugAssign(one) | ast.AnnAssign(one) | ast.For(one) | ast.AsyncFor(one):
            pending = [one]
        case ast.With(items) | ast.AsyncWith(items):
            pending = [item.optional_vars for item in items if item.optional_vars]
        case _:
            return
    for target in pending:
        if isinstance(target, ast.Tuple | ast.List):
            pending += target.elts
        else:
            yield target.value if isinstance(target, ast.Starred) else target
