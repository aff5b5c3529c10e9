"""Takes a session from collection to its tests, in one process or through workers."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from nox_layers.plugin import garbage, process
from nox_layers.plugin.workers import boot, choice, guards, holdings, identity, neighbours, reads, units
from nox_layers.plugin.workers.options import ASKED_ONCE, PLUGIN, Facts, Options, output_file
from nox_layers.plugin.workers.timings import Timings
from nox_layers.words import count

if TYPE_CHECKING:
    from nox_layers.plugin.workers.controller import Controller


class Director:
    def __init__(self) -> None:
        assert process.settings
        self._options = Options(**process.options(PLUGIN))
        self._folder = process.settings.folder
        self._facts = Facts(whole=self._options.whole)
        self._own = choice.Own()
        self._timings = Timings(None)
        self._seconds: dict[str, float] = defaultdict(float)
        self._controller: Controller | None = None
        reads.watch.watch_config(pytest.Config)

    @property
    def _posing(self) -> int:
        """The project's own -n, in a main process that therefore collects as a worker would."""
        return 0 if self._options.asked or process.name != process.MAIN else self._own.count or 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._own = choice.Own.take(config)
        if self._options.asked:
            self._own.specs = []
        # Before 3.9, xdist would add a test's group to its id.
        config.option.loadgroup = False
        if self._options.last_failed is not None:
            pytest.Cache.for_config(config, _ispytest=True).set("cache/lastfailed", self._options.last_failed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        boot.session = session
        last_failed = session.config.pluginmanager.getplugin("lfplugin")
        if last_failed and last_failed.active:
            self._facts.last_failed = session.config.cache.get("cache/lastfailed", {})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        if self._options.shard:
            index, count = self._options.shard
            digest = units.digest(item.nodeid for item in items)
            self._facts.shard = {"index": index, "count": count, "total": len(items), "digest": digest}
            mine = units.shard(items, index, count)
            left = config.pluginmanager.getplugin("nox-layers-picker").left
            left["in other shards"] = len(items) - len(mine)
            config.hook.pytest_deselected(items=[item for item in items if item not in mine])
            items[:] = [item for item in items if item in mine]
        if self._options.shuffle_seed is not None:
            units.shuffle(items, self._options.shuffle_seed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """If the last run had to spawn its workers, start them now, to collect alongside us."""
        if process.name != process.MAIN:
            return
        self._timings = Timings(self._options.timings)
        if count := choice.expected(session.config, self._options, self._own, self._timings.spawned):
            with holdings.excused():
                self._spawn(session, ["popen"] * count)
        if self._posing:
            # No real worker starts with this number.
            identity.take(f"gw{self._posing}", self._posing, os.urandom(16).hex())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        reads.watch.stop()
        garbage.resume()
        if process.name != process.MAIN:
            self._guard(session)
            session.config.pluginmanager.register(guards.Sendable())
            return None
        config, facts = session.config, self._facts
        is_broken = session.testsfailed and not config.option.continue_on_collection_errors
        if config.option.collectonly or is_broken or not session.items:
            return None
        plan = units.Units(session.items, self._own.dist)
        estimates = self._timings.estimate(plan.ids)
        facts.given = choice.given(self._options, self._own) is not None or bool(self._own.specs)
        facts.mode, facts.count, facts.reason = choice.choose(
            config, self._options, self._own, plan, estimates
        )
        if facts.whole and self._options.spawn != ASKED_ONCE:
            self._timings.spawned = facts.count if facts.mode == "spawn" else 0
        if self._controller and facts.mode != "spawn":
            facts.mode, facts.reason = "spawn", "the last run needed that, though the next will not"
        if facts.mode == "spawn":
            controller = self._controller or self._spawn(session, self._own.specs or ["popen"] * facts.count)
            facts.count = len(controller.nodemanager.specs)
        elif facts.mode == "fork":
            seed = self._options.shuffle_seed
            facts.random_seed = int.from_bytes(os.urandom(3), "big") if seed is None else seed
        facts.write(self._folder)
        self._announce(config)
        if facts.mode == "one":
            self._guard(session)
            return None
        if self._posing:
            identity.drop()

        from nox_layers.plugin.workers import worker

        try:
            self._control(session, plan, estimates)
            return True
        except worker.Forked as forked:
            birth = forked.birth
        # Outside the handler, so that no test sees an exception in progress.
        me = worker.Worker(session, birth)
        self._guard(session)
        me.run()
        return True

    def _spawn(self, session: pytest.Session, specs: list[str]) -> Controller:
        from nox_layers.plugin.workers.spawned import SpawnController

        self._controller = SpawnController(session, specs, self._own.dist)
        self._controller.start()
        return self._controller

    def _control(self, session: pytest.Session, plan: units.Units, estimates: list[float | None]) -> None:
        from nox_layers.plugin.workers.scheduler import Scheduler

        config, facts, options = session.config, self._facts, self._options
        if self._controller is None:
            from nox_layers.plugin.workers.forked import ForkController

            self._controller = ForkController(session, facts.count, self._own.dist, facts.random_seed or 0)
            self._controller.start()
        scheduler = Scheduler(
            plan,
            estimates,
            facts.count,
            splittable=None if facts.given else options.splittable,
            keep_order=config.getoption("failedfirst", False) or config.getoption("newfirst", False),
            repeatable=options.shuffle_seed is not None,
        )
        try:
            self._controller.run(scheduler, plan.ids)
        finally:
            facts.split = sorted(scheduler.split)

    def _announce(self, config: pytest.Config) -> None:
        facts, terminal = self._facts, config.pluginmanager.getplugin("terminalreporter")
        if terminal and (config.option.verbose >= 0 or facts.mode == "spawn"):
            line = {
                "one": "one process",
                "fork": f"{facts.count} forked workers (random seed {facts.random_seed})",
                "spawn": count(facts.count, "spawned worker"),
            }[facts.mode]
            terminal.write_line(f"{line}: {facts.reason}" if facts.reason else line)

    def _guard(self, session: pytest.Session) -> None:
        """Prepare this process to run tests."""
        manager = session.config.pluginmanager
        manager.register(guards.Current())
        if process.name != process.MAIN:
            neighbours.mute(session.config, guards.append_to(output_file(self._folder, process.name)))
            manager.register(guards.Stop(session, self._folder))
        if self._options.test_timeout and not session.config.getoption("usepdb", False):
            manager.register(guards.Timeout(self._options.test_timeout, self._folder))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._seconds[report.nodeid] += report.duration

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._posing:
            identity.drop()
        if process.name == process.MAIN:
            ran_all = len(self._seconds) >= session.testscollected
            self._timings.save(self._seconds, whole=self._facts.whole and ran_all)
            self._facts.write(self._folder)
