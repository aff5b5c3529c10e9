"""Waiting for a state that an app reaches in its own time."""

from __future__ import annotations

import inspect
import pprint
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from nox_layers.durations import parse_duration
from nox_layers.errors import UserError
from nox_layers.testing.logs import log

T = TypeVar("T")


def poll(
    fetch: Callable[[], T],
    until: Any = bool,
    *,
    failed: Any = (),
    state: str | Callable[[T], Any] | None = None,
    timeout: str | float = 60,
    interval: str | float = 0.5,
) -> T:
    """Call ``fetch`` until its value is in a target state or a failure state, and return that value.

    ``until`` and ``failed`` are each a state, a collection of states, or a test of one.
    ``state`` picks the state out of the value: a key, or a function.
    """
    __tracebackhide__ = True
    limit, longest = parse_duration(timeout), parse_duration(interval)
    started, pause = time.monotonic(), 0.005
    previous = None
    while True:
        value: Any = fetch()
        if inspect.iscoroutine(value):
            value.close()
            raise UserError("poll cannot await: give it a plain function, and call it with asyncio.to_thread")
        now = value if state is None else state(value) if callable(state) else value[state]
        if (shown := repr(now)) != previous:
            log.info("state: %.200s", previous := shown)
        if _is(now, failed) or _is(now, until):
            return value  # type: ignore[no-any-return]
        if (left := started + limit - time.monotonic()) <= 0:
            wanted = "the condition" if callable(until) else repr(until)
            last = pprint.pformat(value)[:4000]
            raise AssertionError(f"waited {limit:g}s for {wanted}. The last value was:\n{last}")
        # Not time.sleep, which the clock fixture can make instant.
        threading.Event().wait(min(pause, longest, left))
        pause = min(pause * 1.5, longest)


def _is(state: object, wanted: Any) -> bool:
    if callable(wanted):
        return bool(wanted(state))
    return state in (list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted])
