"""Hands tests to workers, forked or spawned, through xdist's ``Scheduling`` protocol.

A worker reserves a whole unit, but is sent only the next few hundredths of a second of it. What has
not been sent can still be split off for a worker that would otherwise be idle. A worker starts a
test only once it knows the one after, or that there is none.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from nox_layers.plugin.workers.timings import UNKNOWN
from nox_layers.plugin.workers.units import Unit, Units, deal, file_of

#: Seconds of tests that a worker holds, so that it never waits for the controller.
_AHEAD = 0.06
_MOST_AHEAD = 400
#: Fewer seconds than this are not worth splitting a file for.
_WORTH_SPLITTING = 0.02


@dataclass(eq=False)
class _Lane:
    node: Any
    #: The worker's own position for each of ours, where they differ.
    positions: list[int] | None = None
    reserved: deque[int] = field(default_factory=deque)
    #: Tests and their estimates.
    sent: deque[tuple[int, float]] = field(default_factory=deque)
    ahead: float = 0
    #: Seconds a test of late, for tests that have no recorded duration.
    pace: float = UNKNOWN


class Scheduler:
    def __init__(
        self,
        units: Units,
        estimates: Sequence[float | None],
        workers: int,
        *,
        splittable: Collection[str] | None = None,
        keep_order: bool = False,
        repeatable: bool = False,
    ) -> None:
        """With ``repeatable``, which worker runs what does not depend on timing."""
        self._units, self._estimates, self._workers = units, estimates, workers
        self._splittable = () if repeatable else splittable
        self._repeatable = repeatable
        if repeatable:
            self._queue = deque(filter(None, deal(units.parallel, workers)))
        elif keep_order:
            self._queue = deque(units.parallel)
        else:
            self._queue = deque(sorted(units.parallel, key=self._seconds, reverse=True))
        self._serial = list(units.serial)
        self._alone = set(units.serial)
        self._left = len(units.ids)
        self._lanes: dict[Any, _Lane] = {}
        self.nodes: list[Any] = []
        self.collection_is_completed = False
        self.split: set[str] = set()

    @property
    def tests_finished(self) -> bool:
        return not self._left

    @property
    def has_pending(self) -> bool:
        return bool(self._left)

    @property
    def all_are_stocked(self) -> bool:
        """Whether no worker will need us for a moment."""
        lanes = self._lanes.values()
        return bool(lanes) and all(len(lane.sent) > 4 and lane.ahead > _AHEAD / 3 for lane in lanes)

    def add_node(self, node: Any) -> None:
        self.nodes.append(node)

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        """``collection`` must hold all of our tests, in any order."""
        lane = self._lanes[node] = _Lane(node)
        if collection is not self._units.ids:
            positions = defaultdict(list)
            for position, test in reversed(list(enumerate(collection))):
                positions[test].append(position)
            lane.positions = [positions[test].pop() for test in self._units.ids]
        self.collection_is_completed |= len(self._lanes) >= self._workers

    def schedule(self) -> None:
        lanes = [lane for node, lane in self._lanes.items() if not node.shutting_down]
        lanes.sort(key=lambda lane: lane.node.gateway.id)
        if self._serial:
            lanes[0].reserved.extendleft(reversed(self._serial))
            self._serial = []
        if self._alone:
            # Serial tests go first, so that not even another worker's fixtures are beside them.
            lanes = [lane for lane in lanes if self._is_alone(lane)]
        # Each gets a unit before any gets a second.
        for lane in lanes:
            if not lane.sent and not lane.reserved:
                self._reserve(lane, 0)
        for lane in reversed(lanes):
            self._feed(lane)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        lane = self._lanes[node]
        test, estimate = lane.sent.popleft()
        self._left -= 1
        lane.ahead -= estimate
        lane.pace = max(duration, (lane.pace + duration) / 2)
        if test in self._alone:
            self._alone.remove(test)
            if not self._alone:
                self.schedule()
        if len(lane.sent) < 2 or lane.ahead < _AHEAD / 2:
            self._feed(lane)

    def mark_test_pending(self, item: str) -> None:
        """A plugin wants a crashed test to run again."""
        self._left += 1
        self._queue.appendleft([self._units.ids.index(item)])

    def remove_node(self, node: Any) -> str | None:
        """Take back its tests. The answer is the one that it was running, which is not run again."""
        self.nodes.remove(node)
        lane = self._lanes.pop(node, None)
        if lane is None or not lane.sent:
            return None
        running, *rest = [*(test for test, _ in lane.sent), *lane.reserved]
        self._left -= 1
        self._alone.discard(running)
        self._serial = [test for test in rest if test in self._alone]
        self._queue.extendleft(filter(None, [[test for test in rest if test not in self._alone]]))
        return self._units.ids[running]

    def _is_alone(self, lane: _Lane) -> bool:
        first = lane.sent[0][0] if lane.sent else lane.reserved[0] if lane.reserved else None
        return first in self._alone

    def _seconds(self, unit: Collection[int], pace: float = UNKNOWN) -> float:
        return sum(self._estimates[test] or pace for test in unit)

    def _feed(self, lane: _Lane) -> None:
        if lane.node.shutting_down:
            return
        # Estimates may be wrong, so towards the end each worker holds less.
        most = min(_MOST_AHEAD, self._left // (4 * self._workers))
        batch = []
        while len(lane.sent) < 2 or (lane.ahead < _AHEAD and len(lane.sent) < most):
            if not lane.reserved and not self._reserve(lane, _WORTH_SPLITTING):
                break
            test = lane.reserved.popleft()
            estimate = self._estimates[test] or lane.pace
            lane.sent.append((test, estimate))
            lane.ahead += estimate
            batch.append(lane.positions[test] if lane.positions else test)
        if batch:
            lane.node.send_runtest_some(batch)
        if len(lane.sent) < 2:
            lane.node.shutdown()

    def _reserve(self, lane: _Lane, worth: float) -> bool:
        if lane.sent and not self._alone and self._has_its_share(lane):
            return False
        if self._queue:
            lane.reserved.extend(self._queue.popleft())
        elif not self._alone and len(lane.sent) < 2:
            others = sorted(
                self._lanes.values(), key=lambda other: -self._seconds(other.reserved, other.pace)
            )
            any(self._split(other, lane, worth) for other in others if other.reserved)
        return bool(lane.reserved)

    def _has_its_share(self, lane: _Lane) -> bool:
        """Whether the others will finish everything while this one runs the long test that it holds."""
        others = [
            other for other in self._lanes.values() if other is not lane and not other.node.shutting_down
        ]
        if self._repeatable or lane.ahead < _AHEAD or not others:
            return False
        room = lane.ahead * len(others) - sum(o.ahead + self._seconds(o.reserved, o.pace) for o in others)
        for unit in self._queue:
            # A test that has never run may be the longest of all.
            if room < 0 or any(self._estimates[test] is None for test in unit):
                return False
            room -= self._seconds(unit)
        return room >= 0

    def _split(self, giver: _Lane, taker: _Lane, worth: float) -> bool:
        """Move the end of what ``giver`` has reserved, so that both finish at about the same time."""
        held = [test for test, _ in giver.sent][-1:]
        tests: Unit = [*held, *giver.reserved]
        file = file_of(self._units.ids[tests[-1]])
        if self._splittable is not None and file not in self._splittable:
            return False
        # after[n] is the time that the tests from offset n onwards take.
        after = [*accumulate(self._estimates[test] or giver.pace for test in reversed(tests))][::-1]
        total = giver.ahead + after[len(held)]
        cuts = [cut for cut in self._units.cuts(tests) if after[cut] >= worth]
        cut = min(cuts, key=lambda cut: max(total - after[cut], taker.ahead + after[cut]), default=None)
        if cut is None or taker.ahead + after[cut] >= total:
            return False
        giver.reserved, taker.reserved = deque(tests[len(held) : cut]), deque(tests[cut:])
        taker.pace = giver.pace
        self.split.add(file)
        return True
