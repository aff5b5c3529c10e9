"""Makes the process's wall time and zone follow a clock. Monotonic time, and so every timeout, stays real."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from datetime import datetime, timezone, tzinfo
from zoneinfo import ZoneInfo

import time_machine

from nox_layers.fakes.clock import Clock


@contextlib.contextmanager
def travelling() -> Iterator[Clock]:
    last, last_zone = datetime.now(timezone.utc), None
    with time_machine.travel(last, tick=False) as traveller, contextlib.ExitStack() as stack:

        def follow(now: datetime, zone: tzinfo) -> None:
            nonlocal last, last_zone
            if zone is last_zone and now >= last:
                traveller.shift(now - last)  # Far cheaper than move_to, which sets the zone again.
            else:
                traveller.move_to(now.astimezone(zone if isinstance(zone, ZoneInfo) else timezone.utc))
            last, last_zone = now, zone

        clock = Clock(on_move=follow)
        if instant := sys.modules.get("nox_layers.plugin.isolation.sleep"):
            instant.sleep.on_skip = clock.advance
            stack.callback(setattr, instant.sleep, "on_skip", None)
        yield clock
