"""Finds where a host's runtime and its published interface have drifted apart."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Collection, Iterator
from typing import Any

from nox_layers.errors import UserError
from nox_layers.fakes.host.interface import Method, fits, is_interface, members, method, spell


def assert_conforms(runtime: object, interface: type, *, ignore: Collection[str] = ()) -> None:
    """Fail unless ``runtime``, an object or its class, offers just what ``interface`` publishes.

    ``ignore`` lists dotted names that may differ.
    """
    __tracebackhide__ = True
    if not is_interface(interface):
        raise UserError(f"{interface!r} is not an interface: give a class with methods, such as a Protocol")
    ignored = [ignore] if isinstance(ignore, str) else ignore
    if found := [
        f"{path}: {text}" for path, text in _drift(runtime, interface, "", ()) if path not in ignored
    ]:
        raise AssertionError("\n  ".join([f"the runtime has drifted from {interface.__name__}:", *found]))


def _drift(runtime: Any, interface: type, prefix: str, outer: tuple[type, ...]) -> Iterator[tuple[str, str]]:
    is_class = isinstance(runtime, type)
    published = members(interface)
    kind: type = runtime if is_class else type(runtime)
    offered = members(kind)
    own = {} if is_class else {k: v for k, v in getattr(runtime, "__dict__", {}).items() if k[0] != "_"}
    for name in sorted({*published, *offered, *own}):
        path, wanted = prefix + name, published.get(name)
        if name not in published:
            yield path, "the runtime has it, but it is not published"
        elif _is_missing(runtime, name, interface, offered):
            yield path, "it is published, but the runtime lacks it"
        elif isinstance(wanted, Method):
            actual = offered[name] if is_class else getattr(runtime, name)
            actual = method(actual) if callable(actual) and not is_class else actual
            if not isinstance(actual, Method):
                yield path, "it is published as a method, but the runtime's is not one"
            elif _differs(actual, wanted):
                yield path, f"it is published as {_spell(wanted)}, but the runtime's is {_spell(actual)}"
        elif is_class and isinstance(offered[name], Method):
            yield path, "it is published as a value, but the runtime's is a method"
        elif is_interface(wanted):
            inner = offered[name] if is_class else getattr(runtime, name)
            if inner is Any or inner is wanted:
                yield path, "the runtime's class does not say what it holds: pass an instance"
            elif wanted not in (*outer, interface):
                yield from _drift(inner, typing.cast(type, wanted), f"{path}.", (*outer, interface))
        elif _conflicts(offered[name], wanted) if is_class else not fits(getattr(runtime, name), wanted):
            yield path, f"it is published as {spell(wanted)}, but the runtime's is not"


def _is_missing(runtime: Any, name: str, interface: type, offered: dict[str, Any]) -> bool:
    actual = inspect.getattr_static(runtime, name, None)
    # A runtime that inherits from its Protocol also inherits every empty method.
    if inspect.isfunction(actual) and actual is inspect.getattr_static(interface, name, None):
        return actual.__code__.co_code in _EMPTY or getattr(actual, "__isabstractmethod__", False)
    return name not in offered if isinstance(runtime, type) else not hasattr(runtime, name)


def _differs(actual: Method, wanted: Method) -> bool:
    ours, theirs = (list(side.signature.parameters.values()) for side in (actual, wanted))
    if actual.is_async != wanted.is_async or len(ours) != len(theirs):
        return True
    for have, want in zip(ours, theirs, strict=True):
        by_name = want.kind in (want.POSITIONAL_OR_KEYWORD, want.KEYWORD_ONLY)
        kinds = {want.kind, *([want.POSITIONAL_OR_KEYWORD] if want.kind is want.POSITIONAL_ONLY else [])}
        same_default = have.default is not have.empty if want.default is ... else have.default == want.default
        if have.kind not in kinds or (by_name and have.name != want.name) or not same_default:
            return True
        if _conflicts(have.annotation, want.annotation):
            return True
    return _conflicts(actual.signature.return_annotation, wanted.signature.return_annotation)


def _conflicts(actual: Any, wanted: Any) -> bool:
    if is_interface(wanted) and is_interface(actual):
        return not members(wanted).keys() <= members(actual).keys()
    return Any not in (actual, wanted) and _plain(actual) != _plain(wanted)


def _plain(hint: Any) -> object:
    """The same for List[int] and list[int], and for Optional[int] and int | None."""
    if isinstance(hint, list):
        return tuple(map(_plain, hint))
    origin, args = typing.get_origin(hint), tuple(map(_plain, typing.get_args(hint)))
    if origin in (typing.Union, type(int | str), typing.Literal):
        return frozenset(args)
    return (origin, args) if args else origin or (type(None) if hint is None else hint)


def _spell(found: Method) -> str:
    return f"{'async ' * found.is_async}{found.signature}"


class _Empty:
    def plain(self) -> None: ...

    def documented(self) -> None:
        """A docstring moves the constants."""

    async def plain_async(self) -> None: ...

    async def documented_async(self) -> None:
        """As above."""


_EMPTY = {function.__code__.co_code for function in vars(_Empty).values() if inspect.isfunction(function)}
