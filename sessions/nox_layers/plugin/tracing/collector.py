"""Decides whose input each thing is: the running test's, a fixture's, a test file's, or everyone's."""

from __future__ import annotations

import gc
import inspect
import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

from nox_layers.plugin.tracing.calls import Site
from nox_layers.plugin.tracing.keepers import CLOSURE, LAZY
from nox_layers.plugin.tracing.units import Bag, Source
from nox_layers.plugin.tracing.uses import Uses
from nox_layers.plugin.tracing.watching import Watcher

_MODULE = "module"
#: It names a function that keeps its arguments, so it keeps if it turns out to call that one.
_CALLER = "caller"
#: After this many calls in one test, telling a keeper's work from the rest of the test's is too slow.
_HOT = 50_000
_IS_FUNCTION, _IS_COROUTINE = 0x1, 0x80


class Collector:
    def __init__(self, watcher: Watcher, uses: Uses) -> None:
        self._watcher, self.uses, self._shared = watcher, uses, uses.shared
        #: The calls with a role that have not ended, with the bag that each fills.
        self.entered: dict[FrameType, tuple[Bag, Source | None]] = {}
        self._owners = [uses.shared]
        self._inner: list[Bag] = []
        self._keepers = self._imports = 0
        self._target = uses.shared
        #: What filled the lazy attributes of each object, by its id and by each function's ``kept``.
        self._objects: dict[int, tuple[weakref.ref[Any], dict[Bag | None, Bag]]] = {}
        self._objects_limit = 1000
        self._calls: Counter[Site] = Counter()
        #: Hot keepers, with the role that they are spared for the rest of the test.
        self._resting: dict[Site, str | None] = {}

    def _wake(self) -> None:
        self._calls.clear()
        while self._resting:
            site, role = self._resting.popitem()
            site.role = role

    def _aim(self) -> None:
        self._target = self._shared if self._keepers else (self._inner or self._owners)[-1]

    def open(self, owner: Bag) -> None:
        """Until ``close``, what happens is for ``owner``."""
        self.uses.read_log(self._owners[-1])
        self._wake()
        self._owners.append(owner)
        self._aim()
        self._watcher.calls.arm(afresh=True)

    def close(self, owner: Bag) -> None:
        if owner not in self._owners:
            return
        self.uses.read_log(owner)
        if not self._watcher.calls.intact():
            for each in self._owners[1:]:  # A fixture may end within the test that displaced us.
                each.add(("unseen", "", "another tracer or profiler", ""))
        # A call with a role that is still under way has taken part of its work.
        owner.update(self._inner)
        self._owners.remove(owner)
        self._wake()
        if len(self._owners) == 1:
            self.uses.settle_children()
            self._settle_frames()
        else:
            self._watcher.calls.arm()
        self._aim()

    def _settle_frames(self) -> None:
        """A function that another thread is still inside serves later tests with no new call."""
        running = {frame for top in sys._current_frames().values() for frame in _outwards(top)}
        for frame in running:
            if (source := self.uses.sources.loaded.get(frame.f_globals.get("__file__"))) is not None:
                self._shared.add(source.unit(frame.f_lineno or 0))
        for frame, (bag, _) in list(self.entered.items()):
            if bag is not self._shared:
                self._shared.add(bag)
            # Its end went unseen, as when the stack overflowed.
            if bag is not self._shared or not (frame in running or frame.f_code.co_flags & _IS_COROUTINE):
                self.leave(frame)

    def note(self, event: str, name: str, asker: str) -> None:
        self.uses.add(event, name, asker, self._target)

    def prepare(self, site: Site, frame: FrameType) -> bool:
        """Whether to watch this code."""
        code, sources = site.code, self.uses.sources
        if self.uses.is_made(site.path):
            return False
        if (source := sources.get(site.path)) is None:
            self.note("read", site.path, "library")
            return False
        if code.co_name == "<module>":
            site.unit, site.role = source.module, _MODULE
            return True
        unit = site.unit = source.unit(code.co_firstlineno)
        site.role, signs, site.filled = source.outline.roles.get(str(code.co_firstlineno), (None, None, []))
        if signs is not None:
            site.kept = Bag(("kept", source.path, f"{unit.fact[2]} {code.co_name}", ""))
            for sign in signs:
                sources.kept.setdefault(sign, set()).add(site.kept)
        if not unit.is_test and not sources.setters.isdisjoint(code.co_names):
            unit.is_lasting |= site.role == CLOSURE
            site.role = site.role or _CALLER
        # A class body is text of its module or function.
        is_function = bool(code.co_flags & _IS_FUNCTION)
        if is_function or unit is not source.module:
            unit.sites.append(site)
        return is_function

    def ran(self, site: Site) -> None:
        unit, target = site.unit, self._target
        if unit.source.is_running and unit is unit.source.module:
            return
        target.add(unit)
        if target is not self.uses.test:
            unit.is_lasting = True
            site.is_shared = target is self._shared and not site.role and site.kept is None

    def enter(self, site: Site, frame: FrameType) -> None:
        role = site.role
        if frame in self.entered:
            return
        if role == CLOSURE and not site.unit.is_lasting:
            self.ran(site)
            return
        source = site.unit.source if role == _MODULE else None
        bag = self._import(source, frame) if source else self._bag(site, frame)
        if (name := site.code.co_name) in site.unit.source.outline.setters:
            callers = (entry[0] for outer, entry in [*self.entered.items()] if name in outer.f_code.co_names)
            bag.update(callers)
        self.entered[frame] = bag, source
        if bag is self._shared:
            self._keepers += 1
        else:
            self._inner.append(bag)
        self._aim()
        self._watcher.calls.arm()
        self.ran(site)

    def leave(self, frame: FrameType) -> None:
        if (entry := self.entered.pop(frame, None)) is None:
            return
        bag, source = entry
        if bag is self._shared:
            self._keepers -= 1
        else:
            # Calls in other threads or tasks that began meanwhile have taken part of its work.
            index = len(self._inner) - 1 - self._inner[::-1].index(bag)
            bag.update(self._inner[index + 1 :])
            del self._inner[index]
        self._aim()
        if source:
            source.is_running = False
            self._imports -= 1
            self._watcher.calls.arm()
        elif bag is not self._shared:
            self._target.update([bag] if bag.fact else bag)

    def _bag(self, site: Site, frame: FrameType) -> Bag:
        """For what a call with a role does."""
        if self._keepers:
            return self._shared
        if site.role == _CALLER:
            return Bag()
        # What is set up outside a test may serve code that never asks whether it is ready.
        is_in_test = self._owners[-1] is self.uses.test and not self._imports
        kept: Bag | None = site.kept if is_in_test else None
        if kept is not None:
            self._calls[site] += 1
            if self._calls[site] == _HOT:
                kept.add(self.uses.test)
                self._resting[site], site.role = site.role, None
                return kept
        if site.role == LAZY and (bag := self._lazy(site, frame)) is not None:
            if site.kept is not None and not self._imports:
                self._target.add(site.kept)  # Two objects may share what they fill.
            return bag
        return self._shared if kept is None else kept

    def _import(self, source: Source, frame: FrameType) -> Bag:
        """The bag for what a module's body does."""
        self.uses.sources.name(source, frame.f_globals)
        source.is_running = True
        self._imports += 1
        self._wake()
        bag = self._shared if source.outline.are_effects_fed else source.body
        effects = source.outline.effects
        self._shared.add(("effects", source.path, "", effects))
        if bag is self._shared:
            self._shared.update(("import", source.package, name, "") for name in source.outline.imports)
        owner = self._owners[-1]
        if owner.fact and owner.fact[:2] == ("collected", source.path):
            owner.add(source.module)
            return bag
        importer = next(
            (f for f in _outwards(frame.f_back) if "importlib._boot" not in f.f_code.co_filename), frame
        )
        by = self.uses.sources.loaded.get(importer.f_globals.get("__file__"))
        if by is None:
            # A framework loads it by name, and hands it to any test.
            self._shared.add(source.module)
        else:
            (by.body if importer.f_code.co_name == "<module>" else self._target).add(source.module)
        return bag

    def _lazy(self, site: Site, frame: FrameType) -> Bag | None:
        """The bag for what fills the frame's objects, if we can tell how long they live."""
        found = None
        for this in map(frame.f_locals.get, site.filled):
            known = self._objects.get(id(this))
            if this is None:  # An optional argument, left out.
                continue
            if known is None or known[0]() is not this:
                try:
                    known = weakref.ref(this), {}
                except TypeError:
                    return None
                if len(self._objects) > self._objects_limit:
                    self._forget_dead()
                self._objects[id(this)] = known
            self._target.update(*known[1].values())
            bag = known[1].setdefault(site.kept, Bag())
            if found is None:
                found = bag
            else:
                bag.add(found)
        return Bag() if found is None else found

    def _forget_dead(self) -> None:
        self._objects = {key: entry for key, entry in list(self._objects.items()) if entry[0]() is not None}
        self._objects_limit = 2 * len(self._objects) + 1000

    def keep_survivors(self, owner: Bag) -> None:
        """Objects that are still alive served tests that never saw their lazy attributes being filled."""
        self._forget_dead()
        if not all(bag <= user for bag, user in self._fillings(owner)):
            inspect.unwrap(gc.collect)()  # The wrapper would also visit all that collection froze.
            self._forget_dead()
        for bag, user in self._fillings(owner):
            user.update(bag)

    def _fillings(self, owner: Bag) -> list[tuple[Bag, Bag]]:
        """Each with the bag that it belongs in, if its object survives."""
        found = [each for _, bags in [*self._objects.values()] for each in bags.items()]
        return [(bag, owner if kept is None else kept) for kept, bag in found]


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
