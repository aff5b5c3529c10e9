"""Which tests stay together. A unit is a list of positions in the session's items."""

from __future__ import annotations

import hashlib
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import pytest

Unit = list[int]

# Markers of plugins that make one test rely on another, perhaps in another file.
_ORDERING = {"dependency", "depends", "order", "run"}
_TYING = {"serial", "xdist_group", "incremental", *_ORDERING}


def file_of(test: str) -> str:
    return test.partition("::")[0]


class Units:
    """Whole files, apart from groups and serial tests. ``dist`` is the project's own ``--dist``."""

    def __init__(self, items: Sequence[pytest.Item], dist: str = "no") -> None:
        self._items, self._dist = items, dist
        self.ids = [item.nodeid for item in items]
        self.serial: Unit = []
        self._tied: set[int] = set()
        marks = _tying_marks(items)
        ordered = {
            file_of(self.ids[at]) for at, found in marks.items() if any(m.name in _ORDERING for m in found)
        }
        units: dict[Hashable, Unit] = defaultdict(list)
        for at, test in enumerate(self.ids):
            key: Hashable = test.rsplit("::", 1)[0] if dist == "loadscope" else file_of(test)
            if ordered and file_of(test) in ordered:
                key = ("ordered",)
                self._tied.add(at)
            if found := marks.get(at):
                self._tied.add(at)
                if groups := {_group_name(mark) for mark in found if mark.name == "xdist_group"}:
                    key = frozenset(groups)
            units[key].append(at)
        alone = {at for at, found in marks.items() if any(mark.name == "serial" for mark in found)}
        self.parallel: list[Unit] = []
        for key, unit in units.items():
            if alone.isdisjoint(unit):
                self.parallel.append(unit)
            elif isinstance(key, str):
                self.serial += [at for at in unit if at in alone]
                self.parallel += filter(None, [[at for at in unit if at not in alone]])
            else:  # A group holds, so all of it runs alone.
                self.serial += unit

    def cuts(self, unit: Sequence[int]) -> list[int]:
        """The offsets at which ``unit`` may be split: none where a fixture would be set up twice."""
        if self._dist in ("loadfile", "loadscope") or not self._tied.isdisjoint(unit):
            return []
        cuts, previous = [], None
        for offset, at in enumerate(unit):
            item = self._items[at]
            fixtures = getattr(item, "_fixtureinfo", None)
            scopes = (
                {found[-1].scope for found in fixtures.name2fixturedefs.values()} if fixtures else {"module"}
            )
            if "module" in scopes and self._dist == "no":
                return []
            owner = item.getparent(pytest.Class) if "class" in scopes and self._dist == "no" else None
            if offset and (owner is None or owner is not previous):
                cuts.append(offset)
            previous = owner
        return cuts


def _tying_marks(items: Iterable[pytest.Item]) -> dict[int, list[pytest.Mark]]:
    # Asking each of many thousand items for its markers would walk the same parents each time.
    inherited: dict[object, list[pytest.Mark]] = {}
    found = {}
    for at, item in enumerate(items):
        marks = inherited.get(item.parent)
        if marks is None:
            above = item.parent.iter_markers() if item.parent else ()
            marks = inherited[item.parent] = [mark for mark in above if mark.name in _TYING]
        if marks := marks + [mark for mark in item.own_markers if mark.name in _TYING]:
            found[at] = marks
    return found


def _group_name(mark: pytest.Mark) -> str:
    return str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))


def deal(units: Iterable[Unit], hands: int) -> list[Unit]:
    """Give each unit in turn to the hand with the fewest tests."""
    dealt: list[Unit] = [[] for _ in range(hands)]
    for unit in units:
        min(dealt, key=len).extend(unit)
    return dealt


def shard(items: Sequence[pytest.Item], index: int, count: int) -> set[pytest.Item]:
    """The tests of one shard. It depends on the tests alone, not on their order or on any cache."""
    items = sorted(items, key=lambda item: item.nodeid)
    units = Units(items)
    # Beyond one shard a test, further shards are empty.
    count = min(count, len(items))
    if index > count:
        return set()
    share = -(-len(items) // count)
    pieces = [units.serial] if units.serial else []
    for unit in units.parallel:
        start = 0
        for cut in units.cuts(unit) if len(unit) > share else ():
            if cut - start >= share // 2:
                pieces.append(unit[start:cut])
                start = cut
        pieces.append(unit[start:])
    return {items[at] for at in deal(sorted(pieces, key=len, reverse=True), count)[index - 1]}


def digest(ids: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(ids)).encode(errors="surrogatepass")).hexdigest()


def shuffle(items: list[pytest.Item], seed: int) -> None:
    """Vary the order of files. Two files keep their order when others are left out."""
    rank = {
        file: random.Random(f"{seed} {file}").random() for file in {file_of(item.nodeid) for item in items}
    }
    items.sort(key=lambda item: rank[file_of(item.nodeid)])
