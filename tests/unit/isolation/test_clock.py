import asyncio
import os
import time
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from nox_layers.fakes.clock import Clock


def log_to(log, clock, name=""):
    return lambda: log.append(f"{name}{clock.now():%d %H:%M%z}")


def test_jobs_fire_in_order_each_at_its_own_time():
    clock, log = Clock("2030-01-01 08:00"), []
    clock.every("40m", log_to(log, clock, "every "))
    clock.once("1h", log_to(log, clock, "once "))
    clock.daily("09:00", log_to(log, clock, "daily "))
    clock.cron("30 9 * * *", log_to(log, clock, "cron "))
    clock.at("2030-01-01T08:10Z", log_to(log, clock, "at "))
    clock.once("91m", log_to(log, clock, "late "))
    clock.advance("90m")
    assert [line.replace(" 01 ", " ").removesuffix("+0000") for line in log] == [
        "at 08:10",
        "every 08:40",
        "once 09:00",
        "daily 09:00",
        "every 09:20",
        "cron 09:30",
    ]
    assert clock.now() == datetime(2030, 1, 1, 9, 30, tzinfo=timezone.utc)
    assert len(clock.jobs) == 4


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2030-03-30 12:00", ["31 03:00+0200", "01 02:30+0200"]),
        ("2030-10-26 12:00", ["27 02:30+0200", "28 02:30+0100"]),
        ("2030-10-27 02:10+01:00", ["28 02:30+0100"]),
    ],
    ids=["skipped", "repeated", "inside the repeated hour"],
)
@pytest.mark.parametrize(("method", "when"), [("daily", "02:30"), ("cron", "30 2 * * *")])
def test_a_time_of_day_fires_once_a_day_when_the_clocks_change(start, expected, method, when):
    clock, log = Clock(start, "Europe/Rome"), []
    getattr(clock, method)(when, log_to(log, clock))
    clock.advance("47h")
    assert log == expected


def test_intervals_count_real_hours_when_the_clocks_change():
    clock = Clock("2030-10-27", "Europe/Rome")
    jobs = [clock.every("1h", int), clock.cron("@hourly", int)]
    clock.advance_to(date(2030, 10, 28))
    assert [job.runs for job in jobs] == [25, 25]


def test_a_job_has_its_own_zone():
    clock, log = Clock("2030-07-01"), []
    clock.daily("09:00", log_to(log, clock), tz="America/New_York")
    clock.advance(timedelta(days=1))
    assert log == ["01 13:00+0000"]


def test_jobs_may_add_cancel_fail_and_take_time():
    clock, log = Clock("2030-01-01"), []
    ticking = clock.every("10m", log_to(log, clock))
    clock.once("5m", lambda: clock.advance("7m"))
    clock.once("15m", lambda: clock.once("10m", ticking.cancel))
    clock.once("50m", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        clock.advance("1h")
    assert log == ["01 00:12+0000", "01 00:20+0000"]
    assert (clock.now().minute, clock.jobs) == (50, [])


def test_async_jobs_are_awaited():
    clock, log = Clock(), []

    async def job():
        await asyncio.sleep(0)
        log.append(clock.time())

    clock.every(60, job)
    start = clock.time()
    clock.advance("1m")
    asyncio.run(clock.advance_async("1m"))
    assert log == [start + 60, start + 120]

    async def wrongly():
        clock.advance("1m")

    with pytest.raises(RuntimeError, match="advance_async"):
        asyncio.run(wrongly())


@pytest.mark.parametrize(
    ("call", "named", "form"),
    [
        (lambda clock: clock.advance("90 minutes ago"), "90 minutes ago", "'1h30m'"),
        (lambda clock: clock.advance(-1), "-1", "'1h30m'"),
        (lambda clock: clock.advance("999999999999w"), "999999999999w", "1,000 years"),
        (lambda clock: clock.every("0s", int), "0s", "'5m'"),
        (lambda clock: clock.cron("61 * * * *", int), "61 * * * *", "MON-FRI"),
        (lambda clock: clock.cron("* *", int), "* *", "MON-FRI"),
        (lambda clock: clock.daily("25:00", int), "25:00", "'09:00'"),
        (lambda clock: clock.at("tomorrow", int), "tomorrow", "2030-03-31 09:00"),
        (lambda clock: clock.set(tz="Mars/Olympus"), "Mars/Olympus", "Europe/Rome"),
        (lambda clock: clock.advance_to("2001-01-01"), "2001-01-01", "set()"),
    ],
)
def test_bad_input_is_named_with_the_valid_form(call, named, form):
    with pytest.raises(ValueError) as raised:
        call(Clock())
    assert named in str(raised.value)
    assert form in str(raised.value)


def test_the_fixture_freezes_wall_time_in_a_zone_and_leaves_waits_real(clock):
    clock.set(datetime(2030, 3, 31, 1, 30, tzinfo=ZoneInfo("Europe/Rome")))
    seen = []
    clock.once("45m", lambda: seen.append(datetime.now()))
    before = time.monotonic()
    clock.advance("365d")
    assert seen == [datetime(2030, 3, 31, 3, 15)]

    async def wait():
        await asyncio.sleep(0.01)
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(wait())
    assert time.time() == clock.time()
    assert 0 < time.monotonic() - before < 3600
    clock.set("1999-12-31 23:59", "UTC")
    assert (datetime.now(), os.environ["TZ"]) == (datetime(1999, 12, 31, 23, 59), "UTC")
