"""The object that a plugin is given: it has the interface's names and types, and nothing else."""

from __future__ import annotations

import collections.abc
import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.host.interface import Method, fits, is_interface, members, spell
from nox_layers.fakes.host.world import Function, Registration, Unprepared, World

_CANCELS = ("cancel", "close", "dismiss", "dispose", "remove", "stop", "unregister", "unsubscribe")


@dataclass(frozen=True)
class HostCall:
    path: str
    #: By name, defaults included.
    arguments: dict[str, Any]


class Part:
    """The host, one of its namespaces, or a handle that it gave out."""

    def __init__(self, bridge: Bridge, interface: type, prefix: str, of: Registration | None = None) -> None:
        self.__parts = bridge, interface, prefix, of

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.__parts[1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{name!r} is not published")
        bridge, interface, prefix, of = self.__parts
        published = members(interface)
        if name not in published:
            raise AttributeError(f"{interface.__name__} has no {name!r}. {nearest(name, published)}")
        return bridge.member(prefix + name, published[name], of)


class Bridge:
    """Checks each call against the interface and the permissions, records it, and plays its role."""

    def __init__(
        self,
        world: World,
        interface: type,
        roles: Mapping[str, str],
        check: Callable[[str, str], None],
        enter: Function,
    ) -> None:
        self._world, self._interface, self._check, self._enter = world, interface, check, enter
        self._roles, self._renamed = world._roles(), roles
        self.stubs: dict[str, Any] = {}
        self.calls: list[HostCall] = []
        #: Kept, because a plugin may swallow the exception.
        self.misuses: list[str] = []
        known = {*self._roles, *(role.partition(".")[0] for role in self._roles)}
        for path, role in roles.items():
            self.require(path)
            if role not in known:
                raise UserError(f"{role!r} is not a role. {nearest(role, known)}")

    def require(self, path: str) -> None:
        owner: Any = self._interface
        for name in path.split("."):
            owner = owner.signature.return_annotation if isinstance(owner, Method) else owner
            published = members(owner) if is_interface(owner) else {}
            if name not in published:
                raise UserError(f"{self._interface.__name__} has no {path!r}. {nearest(name, published)}")
            owner = published[name]

    def member(self, path: str, published: Any, of: Registration | None) -> Any:
        if isinstance(published, Method):

            def call(*args: Any, **kwargs: Any) -> Any:
                return self._call(path, published.signature, of, args, kwargs)

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return call(*args, **kwargs)

            return call_async if published.is_async else call
        if path in self.stubs:
            self._check(path, self._role_name(path))
            return self._checked(path, self.stubs[path], published)
        if is_interface(published):
            return Part(self, published, f"{path}.")
        return self._misuse(f"the plugin read {path}: give it a value with harness.stub({path!r}, ...)")

    def _call(
        self, path: str, signature: inspect.Signature, of: Registration | None, args: Any, kwargs: Any
    ) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            self._misuse(f"the plugin's call does not fit {path}{signature}: {error}")
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            many = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            for item in (value.values() if isinstance(value, dict) else value) if many else [value]:
                if not fits(item, parameter.annotation):
                    self._misuse(f"{path} takes {spell(parameter.annotation)} for {name}, not {item!r}")
        passed = {name: value for name, value in bound.arguments.items() if not callable(value)}
        bound.apply_defaults()
        role_name = self._role_name(path)
        if of is None:
            self._check(path, role_name)
        self.calls.append(HostCall(path, dict(bound.arguments)))
        returns = signature.return_annotation
        if path in self.stubs:
            stub = self.stubs[path]
            return self._checked(path, stub(*args, **kwargs) if callable(stub) else stub, returns)
        given = [*bound.args, *bound.kwargs.values()]
        callbacks = {n: functools.partial(self._enter, v) for n, v in bound.arguments.items() if callable(v)}
        if of and callbacks:
            of.callbacks[path.rpartition(".")[2]] = next(iter(callbacks.values()))
        elif of and path.rpartition(".")[2] in _CANCELS:
            of.cancel()
        elif role := self._roles.get(role_name):
            values = [value for value in given if not callable(value) and value is not ...]
            if role in (self._roles["say"], self._roles["show"]) and len(passed) > 1:
                # A message in several parts is kept whole, with the keywords of **options among them.
                options = [p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD]
                keywords = passed.pop(options[0], {}) if options else {}
                values = [passed | keywords]
            return self._play(path, role, values, callbacks, returns)
        if not (of and callbacks) and returns not in (Any, type(None)):
            self._misuse(f"the plugin called {path}: give it a result with harness.stub({path!r}, ...)")
        return None

    def _play(
        self, path: str, role: Function, values: list[Any], callbacks: Mapping[str, Function], returns: Any
    ) -> Any:
        count, takes_callback = _needs(role)
        if takes_callback and not callbacks:  # The method is used as a decorator.

            def decorate(function: Function) -> Function:
                self._play(path, role, values, {"": functools.partial(self._enter, function)}, Any)
                return function

            return decorate
        if len(values) < count - len(role.__defaults__ or ()):
            self._misuse(
                f"{path} has too few arguments for its role: give it one with harness.stub({path!r}, ...)"
            )
        extra = {"callback": next(iter(callbacks.values()))} if takes_callback else {}
        try:
            result = role(*values[:count], **extra)
        except Unprepared as missing:
            self._misuse(f"the plugin called {path}: {missing}")
        if isinstance(result, Registration):
            result.callbacks.update({} if takes_callback else callbacks)
            return self._handle(path, result, returns)
        drops_result = returns is type(None) and not isinstance(result, BaseException)
        return None if drops_result else self._checked(path, result, returns)

    def _handle(self, path: str, registration: Registration, returns: Any) -> Any:
        """In the form that the interface promises."""
        if is_interface(returns):
            return Part(self, returns, f"{path}.", registration)
        if (typing.get_origin(returns) or returns) is collections.abc.Callable:
            return registration.cancel
        if returns in (int, str):
            self._world._registrations[number := returns(len(self.calls))] = registration
            return number
        return self._checked(path, True if returns is bool else None, returns)

    def _checked(self, path: str, result: Any, returns: Any) -> Any:
        if isinstance(result, BaseException):
            raise result
        if not fits(result, returns):
            self._misuse(f"{path} gives {spell(returns)}, so the test cannot have it give {result!r}")
        return result

    def _role_name(self, path: str) -> str:
        if (prefix := closest(self._renamed, path)) is None:
            return path
        return self._renamed[prefix] + path.removeprefix(prefix)

    def _misuse(self, text: str) -> NoReturn:
        self.misuses.append(text)
        raise AssertionError(text)


def closest(table: Mapping[str, object], path: str) -> str | None:
    """The longest key that is ``path`` or a namespace around it."""
    return max((key for key in table if f"{path}.".startswith(f"{key}.")), key=len, default=None)


def _needs(role: Function) -> tuple[int, bool]:
    """How many values a role takes, and whether it takes a callback."""
    return role.__code__.co_argcount - inspect.ismethod(role), bool(role.__code__.co_kwonlyargcount)
