"""Reads a host's typed interface, and compares values and runtimes with it."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from typing import Any

from nox_layers.errors import UserError

_STANDARD = sys.stdlib_module_names | {"typing_extensions"}
_UNIONS = (typing.Union, types.UnionType)
_COLLECTIONS = (list, set, frozenset, collections.abc.Sequence, collections.abc.Collection)


@dataclasses.dataclass(frozen=True)
class Method:
    #: Without ``self``, and with ``Any`` for each type that is not given.
    signature: inspect.Signature
    is_async: bool


@functools.cache
def members(interface: type) -> dict[str, Any]:
    """For each public name, its ``Method`` or its type."""
    found: dict[str, Any] = {}
    for owner in reversed(interface.__mro__):
        if not _is_standard(owner):
            for name, value in vars(owner).items():
                if name[0] != "_":
                    found[name] = _member(value)
    return found | {name: hint for name, hint in hints(interface).items() if name[0] != "_"}


def _member(value: Any) -> Any:
    if isinstance(value, property | functools.cached_property):
        return hints(value.fget if isinstance(value, property) else value.func).get("return", Any)
    if isinstance(value, staticmethod):
        return method(value.__func__)
    function = value.__func__ if isinstance(value, classmethod) else value
    if inspect.isfunction(function):
        return method(types.MethodType(function, object()))
    return Any


def method(function: Any) -> Method:
    known = hints(function) if inspect.isroutine(function) else {}
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=known.get(p.name, Any)) for p in signature.parameters.values()]
    typed = signature.replace(parameters=parameters, return_annotation=known.get("return", Any))
    return Method(typed, inspect.iscoroutinefunction(function))


def hints(owner: Any) -> dict[str, Any]:
    """A name that is imported only for type checkers counts as ``Any``."""
    unknown: dict[str, Any] = {}
    while True:
        try:
            return typing.get_type_hints(owner, localns=unknown or None)
        except (NameError, TypeError, AttributeError) as error:
            if not isinstance(error, NameError) or not error.name or error.name in unknown:
                raise UserError(
                    f"cannot read the types of {owner.__qualname__} ({error}): import them at run time"
                ) from None
            unknown[error.name] = Any


def is_interface(hint: Any) -> bool:
    """Whether a type is a part of the host, rather than data."""
    if typing.get_origin(hint) or not isinstance(hint, type) or _is_standard(hint):
        return False
    is_data = issubclass(hint, enum.Enum | tuple | dict | str) or hasattr(hint, "model_fields")
    return not (is_data or dataclasses.is_dataclass(hint)) and bool(members(hint))


def _is_standard(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _STANDARD


def fits(value: Any, hint: Any) -> bool:
    """Whether a value has a type, as far as that can be told at run time."""
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in _UNIONS:
        return any(fits(value, choice) for choice in args)
    if origin is typing.Literal:
        return value in args
    if origin is collections.abc.Callable:
        return callable(value)
    if origin is Any or not isinstance(origin, type):
        return True
    if getattr(origin, "_is_protocol", False):
        return all(hasattr(value, name) for name in members(origin))
    if hasattr(origin, "__required_keys__"):  # a TypedDict
        declared = hints(origin)
        if not isinstance(value, dict) or not _required(origin) <= value.keys() <= declared.keys():
            return False
        return all(fits(item, declared[key]) for key, item in value.items())
    if not isinstance(value, (int, float) if origin is float else origin):
        return False
    if args and origin in _COLLECTIONS:
        return all(fits(item, args[0]) for item in value)  # type: ignore[attr-defined]
    if len(args) == 2 and isinstance(value, collections.abc.Mapping):
        return all(fits(key, args[0]) and fits(item, args[1]) for key, item in value.items())
    return True


def _required(typed_dict: Any) -> set[str]:
    # Under postponed annotations, __required_keys__ takes no notice of NotRequired.
    written = typed_dict.__annotations__
    return {key for key in typed_dict.__required_keys__ if "NotRequired[" not in str(written[key])}


def spell(hint: Any) -> str:
    return hint.__name__ if type(hint) is type else inspect.formatannotation(hint)
