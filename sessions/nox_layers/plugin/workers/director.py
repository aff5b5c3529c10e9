"""Takes a session from collection to its tests, in one process or through workers."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Generator

import pytest

from nox_layers.plugin import garbage, process
from nox_layers.plugin.workers import boot, choice, guards, neighbours, reads, units
from nox_layers.plugin.workers.options import PLUGIN, Facts, Options, output_file
from nox_layers.plugin.workers.timings import Timings


class Director:
    def __init__(self) -> None:
        assert process.settings
        self._options = Options(**process.options(PLUGIN))
        self._folder = process.settings.folder
        self._facts = Facts(whole=self._options.whole)
        self._own = choice.Own()
        self._timings = Timings(None)
        self._seconds: dict[str, float] = defaultdict(float)
        reads.watch.watch_config(pytest.Config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._own = choice.Own.take(config)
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
            config.pluginmanager.getplugin("nox-layers-picker").left["in other shards"] = len(items) - len(
                mine
            )
            config.hook.pytest_deselected(items=[item for item in items if item not in mine])
            items[:] = [item for item in items if item in mine]
        if self._options.shuffle_seed is not None:
            units.shuffle(items, self._options.shuffle_seed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        reads.watch.stop()
        garbage.resume()
        if process.name != process.MAIN:
            self._guard(session)
            return None
        option = session.config.option
        will_run = not option.collectonly and (
            not session.testsfailed or option.continue_on_collection_errors
        )
        if not will_run or not session.items:
            self._facts.write(self._folder)
            return None
        self._timings = Timings(self._options.timings)
        plan = units.Units(session.items, self._own.dist)
        estimates = self._timings.estimate(plan.ids)
        self._choose(session.config, plan, estimates)
        self._facts.write(self._folder)
        self._announce(session.config)
        if self._facts.mode == "one":
            self._guard(session)
            return None

        from nox_layers.plugin.workers import controller, worker

        try:
            controller.run(session, plan, estimates, self._options, self._own, self._facts)
            return True
        except worker.Forked as forked:
            birth = forked.birth
        # Outside the handler, so that no test sees an exception in progress.
        me = worker.Worker(session, birth)
        self._guard(session)
        me.run()
        return True

    def _choose(self, config: pytest.Config, plan: units.Units, estimates: list[float | None]) -> None:
        facts, options, own = self._facts, self._options, self._own
        if options.asked:
            own.specs = []
        given = next(
            (count for count in (options.asked, own.count, options.count) if count is not None), None
        )
        facts.given = given is not None or bool(own.specs)
        facts.reason = choice.one_process_because(config, own) or (None if facts.given else options.held_back)
        if facts.reason:
            return
        if own.specs:
            facts.mode, facts.reason = "spawn", choice.spawn_because(config, options, own)
            return
        count, facts.reason = (
            (given, None) if given is not None else choice.size(options, plan, estimates, spawn=False)
        )
        count = min(count, options.limit or count)
        if count < 2:
            return
        obstacle = choice.spawn_because(config, options, own)
        if obstacle and not facts.given:
            worthwhile, facts.reason = choice.size(options, plan, estimates, spawn=True)
            count = min(count, worthwhile)
        if count > 1:
            facts.mode, facts.count, facts.reason = "spawn" if obstacle else "fork", count, obstacle
            if not obstacle:
                seed = options.shuffle_seed
                facts.random_seed = int.from_bytes(os.urandom(3), "big") if seed is None else seed

    def _announce(self, config: pytest.Config) -> None:
        facts, terminal = self._facts, config.pluginmanager.getplugin("terminalreporter")
        if terminal and (config.option.verbose >= 0 or facts.mode == "spawn"):
            line = {
                "one": "one process",
                "fork": f"{facts.count} forked workers (random seed {facts.random_seed})",
                "spawn": "spawned workers" if self._own.specs else f"{facts.count} spawned workers",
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

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if process.name == process.MAIN:
            ran_all = len(self._seconds) >= session.testscollected
            self._timings.save(self._seconds, whole=self._facts.whole and ran_all)
            self._facts.write(self._folder)
