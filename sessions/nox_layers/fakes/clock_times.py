"""Times, zones and schedules as tests write them. Every moment that comes out is in UTC."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from nox_layers.durations import parse_duration
from nox_layers.plugin.isolation.libraries import require

Duration = str | float | timedelta
Moment = str | float | date
TimeOfDay = str | time
Zone = str | tzinfo

_LONGEST = timedelta(days=365_250)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def duration(value: Duration) -> timedelta:
    seconds = parse_duration(value.total_seconds() if isinstance(value, timedelta) else value)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{value!r} is too long: the limit is 1,000 years")
    return timedelta(seconds=seconds)


def zone(value: Zone) -> tzinfo:
    if isinstance(value, tzinfo):
        return value
    try:
        return timezone.utc if value.upper() == "UTC" else ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone: write its IANA name, as in 'Europe/Rome'") from None


def moment(value: Moment, tz: tzinfo) -> datetime:
    """A time without an offset is in ``tz``."""
    if isinstance(value, (int, float)):
        return datetime.fromtimestamp(value, timezone.utc)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper().replace("Z", "+00:00"))
        except ValueError:
            raise ValueError(f"{value!r} is not a time: write it as in '2030-03-31 09:00'") from None
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return (value if value.tzinfo else value.replace(tzinfo=tz)).astimezone(timezone.utc)


def daily(value: TimeOfDay, now: datetime) -> Iterator[datetime]:
    """As cron does: a skipped time fires when the clocks have gone forward, a repeated one only once."""
    try:
        of_day = value if isinstance(value, time) else time(*map(int, value.split(":")))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError(f"{value!r} is not a time of day: write it as in '09:00' or '23:30:15'") from None

    def on(day: date) -> datetime:
        wall = datetime.combine(day, of_day, of_day.tzinfo or now.tzinfo)
        while wall.astimezone(timezone.utc).astimezone(wall.tzinfo).time() != wall.time():
            wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
        return wall

    return _rising(now, (on(now.date() + timedelta(days)) for days in itertools.count(-1)))


def cron(line: str, now: datetime) -> Iterator[datetime]:
    require("clock", "cronsim")
    from cronsim import CronSim, CronSimError

    try:
        return _rising(now, CronSim(_NICKNAMES.get(line.strip().lower(), line), now))
    except CronSimError as error:
        raise ValueError(
            f"{line!r} is not a cron line ({str(error).lower()}): "
            "write minute, hour, day, month and weekday, as in '*/15 9-17 * * MON-FRI'"
        ) from None


def _rising(last: datetime, moments: Iterator[datetime]) -> Iterator[datetime]:
    # In one zone Python compares wall times, which repeat when the clocks go back.
    last = last.astimezone(timezone.utc)
    for local in moments:
        if (due := local.astimezone(timezone.utc)) > last:
            yield (last := due)
