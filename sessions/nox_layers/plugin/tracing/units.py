"""The pieces of a trace while it is being taken, and their form as one graph of plain data."""

from __future__ import annotations

import bisect
import dis
import os
from collections.abc import Iterable
from types import CodeType
from typing import Any

from nox_layers.plugin.tracing import outline, places
from nox_layers.plugin.tracing.calls import Site
from nox_layers.plugin.tracing.keepers import CLOSURE
from nox_layers.plugin.tracing.outline import ANY_MODULE, Outline

#: A kind, a path, a name, and the digest that it had.
Fact = tuple[str, str, str, str]


class Bag(set[Any]):
    """Facts, units and other bags. One with a fact of its own is stored once, however many refer to it."""

    __slots__ = ("fact",)
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, fact: Fact | None = None) -> None:
        self.fact = fact


class Unit:
    """A function, or a module's outline."""

    __slots__ = ("fact", "imports", "is_lasting", "is_test", "sites", "source")

    def __init__(self, source: Source, fact: Fact, imports: list[str], is_test: bool = False) -> None:
        self.source, self.fact, self.imports, self.is_test = source, fact, imports, is_test
        #: It ran outside a test, so its closures may outlive one.
        self.is_lasting = False
        #: What has run of it in this process, inner functions included.
        self.sites: list[Site] = []


class Source:
    """A Python file of the project."""

    def __init__(self, path: str, found: Outline) -> None:
        self.path, self.outline = path, found
        self.module = Unit(self, ("module", path, "", found.digest), found.imports)
        #: What its body used, beyond what is an input of every test.
        self.body = Bag()
        self.package = ""
        self.is_running = False
        self._functions: dict[int, Unit] = {}

    def unit(self, line: int) -> Unit:
        functions = self.outline.functions
        index = bisect.bisect_right(functions, line, key=lambda function: function.first_line) - 1
        if index < 0 or (found := functions[index]).last_line < line:
            return self.module
        if index not in self._functions:
            fact = ("function", self.path, found.name, found.digest)
            self._functions[index] = Unit(self, fact, found.imports, found.is_test)
        return self._functions[index]


class Sources:
    def __init__(self, root: str, cache: str, started: int) -> None:
        self._root, self._cache, self._started = root, cache, started
        self._by_path: dict[str, Source | None] = {}
        self._by_name: dict[str, list[Unit]] = {}
        #: The modules that were imported, by their ``__file__``.
        self.loaded: dict[object, Source] = {}
        #: The names of functions that keep their arguments.
        self.setters: set[str] = set()
        #: What keepers have used, by each of their signs.
        self.kept: dict[str, set[Bag]] = {}
        self.every_module = Bag(("modules", "", "", ""))

    def get(self, path: str) -> Source | None:
        """``None`` for code that is not compiled from Python, such as a template."""
        if path not in self._by_path:
            source = None
            if path.endswith(".py"):
                try:
                    found = outline.load(file := os.path.join(self._root, path), self._cache)
                    if places.changed_since(file, self._started):
                        found = found._replace(digest=places.UNSETTLED)
                    source = Source(path, found)
                    self.setters.update(found.setters)
                except (OSError, SyntaxError):
                    pass
            self._by_path[path] = source
        return self._by_path[path]

    def has_run(self, path: str) -> bool:
        return self._by_path.get(path) is not None

    def name(self, source: Source, variables: dict[str, Any]) -> None:
        """Learn the name under which a module was imported."""
        name = str(variables.get("__name__"))
        source.package = name if "__path__" in variables else name.rpartition(".")[0]
        self.loaded[variables.get("__file__", source)] = source
        self._by_name.setdefault(name, []).append(source.module)
        self._by_name.setdefault(f"{name.rpartition('.')[0]}.*", []).append(source.module)
        if not places.is_test_file(source.path):
            self.every_module.add(source.module)

    def kept_for(self, unit: Unit) -> set[Bag]:
        """The work whose result this code may find ready."""
        signs = unit.source.outline.names if unit is unit.source.module else ()
        found = {bag for sign in signs for bag in self.kept.get(sign, ())}
        for site in unit.sites:
            if site.role == CLOSURE:  # Whoever holds a closure has the function that made it as an input.
                found.add(site.kept)
            # A keeper's own calls are seen as they happen.
            found |= {bag for sign in _read(site.code) for bag in self.kept.get(sign, ())} - {site.kept}
        return set(filter(None, found))

    def modules(self, names: Iterable[str], package: str = "") -> set[Unit | Bag | Fact]:
        """The loaded modules of the project that importing these names would run."""
        found: set[Unit | Bag | Fact] = set()
        for name in names:
            if name == ANY_MODULE:
                found.add(self.every_module)
                continue
            if name.startswith("/"):
                found.add(("mention", "", name[1:], ""))
                continue
            if dots := len(name) - len(name.lstrip(".")):
                name = f"{package.rsplit('.', dots - 1)[0]}.{name[dots:]}"
            while name:
                found.update(self._by_name.get(name, ()))
                name = name.rpartition(".")[0]
        return found


def _read(code: CodeType) -> list[str]:
    """The variables and attributes that code may read, and the strings that it may give to ``getattr``."""
    names: Iterable[str] = code.co_names
    if code.co_name == "__init__":  # It names every attribute. Elsewhere, the slow look would gain little.
        steps = (step for step in dis.get_instructions(code) if step.opcode in dis.hasname)
        names = (step.argval for step in steps if step.opname != "STORE_ATTR")
    return [*names, *(constant for constant in code.co_consts if type(constant) is str)]


class Graph:
    """Numbers the facts, and links each to those that it brings with it. Every test needs the first."""

    def __init__(self, sources: Sources, shared: Bag) -> None:
        self.facts: list[Fact] = []
        self.links: list[list[int]] = []
        #: What every test has through ``shared``, and need not list again.
        self._sources, self._shared, self._implied = sources, shared, shared - {shared}
        self._numbers: dict[object, int] = {}
        self._unlinked: list[Unit | Bag] = []
        self.number(shared)

    def number(self, item: Any) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self.facts)
            self.facts.append(item if isinstance(item, tuple) else item.fact)
            self.links.append([])
            if not isinstance(item, tuple):
                self._unlinked.append(item)
        return self._numbers[item]

    def numbers(self, bag: set[Any]) -> list[int]:
        """Of everything in a bag, and in the nameless bags inside it."""
        known = set[Any]() if bag is self._shared else self._implied
        found, pending, opened = set(), [bag], {id(bag)}
        for each in pending:
            for item in each - known:
                if item in self._numbers:
                    found.add(self._numbers[item])
                elif isinstance(item, tuple) and item[0] == "import":
                    pending.append(self._sources.modules([item[2]], item[1]))
                elif not isinstance(item, Bag) or item.fact:
                    found.add(self.number(item))
                elif id(item) not in opened:
                    opened.add(id(item))
                    pending.append(item)
        return sorted(found)

    def finish(self) -> None:
        while self._unlinked:
            item = self._unlinked.pop()
            linked: set[Any]
            if isinstance(item, Unit):
                source = item.source
                linked = self._sources.modules([*item.imports, source.package], source.package)
                linked.add(source.body if item is source.module else source.module)
                linked |= self._sources.kept_for(item)
            else:
                linked = item
            self.links[self._numbers[item]] = self.numbers(linked)
