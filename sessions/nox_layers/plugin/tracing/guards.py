"""Finds where a function asks whether something is there yet, and what it does if not."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from nox_layers.plugin.tracing.syntax import chain, statements


def guards(body: list[ast.stmt]) -> Iterator[tuple[list[str], Sequence[ast.stmt]]]:
    """Each place that a scope asks about, with the statements that run when it is empty."""
    for node in body:
        match node:
            case ast.If(test, then, otherwise) | ast.While(test, then, otherwise):
                for place, is_there in _asked(test, True):
                    if is_there:
                        yield place, [*statements(otherwise), *_spared(then[-1], place, node, body)]
                    elif not isinstance(then[-1], ast.Raise):
                        yield place, [*statements(then)]
            case ast.Try([first, *_]) | ast.With(_, [first]) if isinstance(first, ast.Return | ast.Assign):
                if isinstance(first.value, ast.Subscript | ast.Attribute) and (place := chain(first.value)):
                    handling = statements(getattr(node, "handlers", []))
                    yield place, [*handling, *_spared(first, place, node, body)]
        match getattr(node, "value", None):
            case ast.BoolOp(ast.Or(), [test, *others]):
                yield from ((place, [*map(ast.Return, others)]) for place, _ in _asked(test, True))
            case ast.IfExp(test, one, other):
                yield from ((place, [ast.Return(other if has else one)]) for place, has in _asked(test, True))


def _spared(last: ast.stmt, place: list[str], node: ast.stmt, body: list[ast.stmt]) -> list[ast.stmt]:
    """What follows ``node``, if it returns early with nothing or with what is in the place."""
    if not isinstance(last, ast.Return):
        return []
    parts = ast.walk(last.value) if last.value else ()
    if last.value and not any(isinstance(part, ast.expr) and chain(part) == place for part in parts):
        return []
    return [each for each in body if getattr(each, "lineno", 0) > (node.end_lineno or 0)]


def _asked(question: ast.expr, yes: bool) -> Iterator[tuple[list[str], bool]]:
    """The places that a question is about, and whether a true answer means that something is there."""
    match question:
        case ast.UnaryOp(ast.Not(), inner):
            yield from _asked(inner, not yes)
        case ast.BoolOp(_, parts):
            yield from (found for part in parts for found in _asked(part, yes))
        case ast.Compare(_, [ast.In() | ast.NotIn() as test], [container]):
            yield from _asked(container, yes == isinstance(test, ast.In))
        case ast.Compare(value, [test], [other]) if _is_empty(other) or _is_length(value):
            yield from _asked(value, yes != isinstance(test, ast.Is | ast.Eq | ast.Lt | ast.LtE))
        case ast.Call(ast.Name("hasattr" | "getattr"), [owner, ast.Constant(str(name)), *_]):
            yield from (([*place, name], has) for place, has in _asked(owner, yes))
        case ast.Call(ast.Name("len" | "bool" | "any"), [value]) | ast.Call(ast.Attribute(value)):
            yield from _asked(value, yes)
        case _ if place := chain(question):
            yield place, yes


def _is_length(value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and chain(value.func) == ["len"]


def _is_empty(value: ast.expr) -> bool:
    return ast.unparse(value) in ("None", "False", "0", "''", "[]", "{}", "()", "set()")


def given_to_calls(node: ast.stmt) -> Iterator[list[str]]:
    """The places that a statement calls a method of, or hands to a function."""
    value = getattr(node, "value", None)
    for call in ast.walk(value) if value else ():
        if isinstance(call, ast.Call):
            parts = [getattr(call.func, "value", None), *call.args, *(each.value for each in call.keywords)]
            yield from (chain(part) for part in parts if part)
