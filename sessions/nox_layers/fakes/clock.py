"""A clock that moves only when told to, and the jobs that fall due as it does."""

from __future__ import annotations

import heapq
import inspect
import itertools
from collections.abc import Awaitable, Callable, Generator, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone, tzinfo
from typing import Any

from nox_layers.fakes import clock_times as times
from nox_layers.fakes.clock_times import Duration, Moment, Zone

Callback = Callable[[], Any]


@dataclass(eq=False)
class Job:
    callback: Callback
    #: When it next falls due, in UTC; ``None`` once it is over or cancelled.
    due: datetime | None = None
    runs: int = 0
    _times: Iterator[datetime] = field(default=iter(()), repr=False)

    def cancel(self) -> None:
        self.due = None


class Clock:
    """Keeps its own time and patches nothing. The ``clock`` fixture makes the process follow one.

    ``on_move`` is called with the new time, in UTC, and the clock's zone.
    """

    def __init__(
        self,
        start: Moment | None = None,
        tz: Zone | None = None,
        on_move: Callable[[datetime, tzinfo], object] = lambda now, zone: None,
    ) -> None:
        self.tz: tzinfo = timezone.utc
        self._now = datetime.now(timezone.utc).replace(microsecond=0)
        self._on_move = on_move
        # Jobs that are due together fire in the order in which they were added.
        self._queue: list[tuple[datetime, int, Job]] = []
        self._order = itertools.count()
        self._firing = False
        self.set(start, tz)

    def now(self, tz: Zone | None = None) -> datetime:
        return self._now.astimezone(self._zone(tz))

    def time(self) -> float:
        return self._now.timestamp()

    @property
    def jobs(self) -> list[Job]:
        """The jobs still to fire, the next first."""
        return [job for _, _, job in sorted(self._queue) if job.due]

    def set(self, when: Moment | None = None, tz: Zone | None = None) -> None:
        """Put the clock at any time, or in another zone, before jobs are added."""
        if when is not None and self.jobs:
            raise ValueError("the clock has jobs, which a jump would miss: set it first, or use advance_to()")
        if tz is None and isinstance(when, datetime) and hasattr(when.tzinfo, "key"):
            tz = when.tzinfo
        self.tz = self._zone(tz)
        self._move(self._now if when is None else times.moment(when, self.tz))

    def once(self, delay: Duration, callback: Callback) -> Job:
        return self._add(callback, iter([self._now + times.duration(delay)]))

    def at(self, when: Moment, callback: Callback, tz: Zone | None = None) -> Job:
        """A time that has passed fires at the next advance."""
        return self._add(callback, iter([max(self._now, times.moment(when, self._zone(tz)))]))

    def every(self, interval: Duration, callback: Callback) -> Job:
        start, step = self._now, times.duration(interval)
        if not step:
            raise ValueError(f"cannot repeat every {interval!r}: give an interval above zero, as in '5m'")
        return self._add(callback, (start + step * count for count in itertools.count(1)))

    def daily(self, time_of_day: times.TimeOfDay, callback: Callback, tz: Zone | None = None) -> Job:
        return self._add(callback, times.daily(time_of_day, self.now(tz)))

    def cron(self, line: str, callback: Callback, tz: Zone | None = None) -> Job:
        return self._add(callback, times.cron(line, self.now(tz)))

    def advance(self, duration: Duration) -> None:
        """Let time pass, firing each job at its own time."""
        self.advance_to(self._now + times.duration(duration))

    def advance_to(self, when: Moment) -> None:
        waits = self._fire_until(times.moment(when, self.tz))
        try:
            for awaitable in waits:
                finish(awaitable)
        finally:
            waits.close()

    async def advance_async(self, duration: Duration) -> None:
        """``advance`` for an async test, whose event loop runs the async jobs."""
        waits = self._fire_until(self._now + times.duration(duration))
        try:
            for awaitable in waits:
                await awaitable
        finally:
            waits.close()

    def _fire_until(self, end: datetime) -> Generator[Awaitable[object], None, None]:
        if end < self._now:
            raise ValueError(f"{end.astimezone(self.tz)} has passed: use set() to put the clock back")
        if self._firing:
            # A job that takes time holds up the others.
            self._move(end)
            return
        self._firing = True
        try:
            while self._queue and self._queue[0][0] <= end:
                due, order, job = heapq.heappop(self._queue)
                if job.due is None:
                    continue
                self._move(max(due, self._now))
                self._plan(job, order)
                job.runs += 1
                if (result := job.callback()) is not None and inspect.isawaitable(result):
                    yield result
            self._move(max(end, self._now))
        finally:
            self._firing = False

    def _add(self, callback: Callback, due: Iterator[datetime]) -> Job:
        if not callable(callback):
            raise TypeError(f"{callback!r} is not callable: give the time first, then the function to call")
        job = Job(callback, _times=due)
        self._plan(job, next(self._order))
        return job

    def _plan(self, job: Job, order: int) -> None:
        job.due = next(job._times, None)
        if job.due:
            heapq.heappush(self._queue, (job.due, order, job))

    def _move(self, now: datetime) -> None:
        self._now = now
        self._on_move(now, self.tz)

    def _zone(self, tz: Zone | None) -> tzinfo:
        return self.tz if tz is None else times.zone(tz)


def finish(awaitable: Awaitable[object]) -> None:
    """Run to its end, from code that is not async."""
    import asyncio

    if asyncio.isfuture(awaitable):  # A task that the job started runs by itself.
        return
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise RuntimeError("an async job fell due inside an event loop: use `await clock.advance_async(...)`")
    # asyncio.run would unset the thread's current loop, which the test's fixtures may own.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(awaitable)
    finally:
        loop.close()
