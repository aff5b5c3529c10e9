"""The pytest plugin that traces. Each process leaves one file of traces when its session ends."""

from __future__ import annotations

import json
import os
import subprocess  # noqa: F401  (the probes patch it once it is loaded)
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from nox_layers.plugin import process
from nox_layers.plugin.tracing import LOG_VARIABLE, leaving_out, watching
from nox_layers.plugin.tracing.collector import Collector
from nox_layers.plugin.tracing.units import Bag, Graph
from nox_layers.plugin.tracing.uses import Uses
from nox_layers.system.files import write_atomically

if TYPE_CHECKING:
    from _pytest.fixtures import FixtureDef

Wrapper = Generator[None, Any, None]


class Recorder:
    def __init__(self, watcher: watching.Watcher, options: dict[str, Any]) -> None:
        self.watcher, self.folder = watcher, options["folder"]
        self.uses = Uses(watcher.places.root, options["outlines"], options["started"])
        self.collector = Collector(watcher, self.uses)
        self.pid = 0
        self._files: dict[str, Bag] = {}
        self._broken: set[str] = set()
        self._has_collected = False
        self._fixtures: dict[FixtureDef[Any], Bag] = {}
        #: Each test that ended, with its file, whether it passed, and its inputs.
        self._tests: list[tuple[str, str, bool, Bag]] = []
        self._phases: dict[str | None, bool] = {}

    def take_over(self) -> None:
        self.pid = os.getpid()
        self.watcher.log = os.environ[LOG_VARIABLE] = os.path.join(self.folder, f"{self.pid}.log")
        self.uses.use_log(self.watcher.log)
        if private := self.watcher.places.name(os.environ.get("NOX_LAYERS_ISOLATION", os.devnull)):
            self.uses.add("make", private, "", self.uses.shared)
        self.watcher.sink = self.collector
        self.watcher.probes.patch_loaded()

    def _file(self, node: pytest.Item | pytest.Collector) -> Bag:
        path = leaving_out.file_name(node.path)
        if path not in self._files:
            self._files[path] = Bag(("collected", path, "", ""))
        return self._files[path]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        # In pytest 7 a package is a file, and collects the folder around it.
        if not any(isinstance(node, pytest.File) for node in collector.listchain()) or isinstance(
            collector, pytest.Package
        ):
            if (yield).get_result().failed:
                self._broken.add("")
            return
        bag, path = self._file(collector), leaving_out.file_name(collector.path)
        self.collector.open(bag)
        outcome = yield
        # Another test file may have imported it first, or it may be no Python at all.
        if source := self.uses.sources.get(path):
            bag.add(source.module)
        else:
            self.uses.add("read", path, "", bag)
        self.collector.close(bag)
        if outcome.excinfo or outcome.get_result().failed:
            self._broken.add(path)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Wrapper:
        self._has_collected = not (yield).excinfo

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: FixtureDef[Any]) -> Wrapper:
        if fixturedef.scope == "function":
            yield
            return
        if fixturedef not in self._fixtures:
            self._fixtures[fixturedef] = Bag(("fixture", fixturedef.baseid, fixturedef.argname, ""))
        bag = self._fixtures[fixturedef]

        def tear_down() -> None:
            self.collector.keep_survivors(bag)
            self.collector.open(bag)

        # It is torn down during whichever test happens to come last. Finalizers run latest first.
        fixturedef.addfinalizer(lambda: self.collector.close(bag))
        self.collector.open(bag)
        yield
        self.collector.close(bag)
        fixturedef.addfinalizer(tear_down)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        bag = self.uses.test = Bag()
        bag.add(self._file(item))
        if not isinstance(item, pytest.Function):  # A doctest imports from text that we do not parse.
            bag.add(self.uses.sources.every_module)
        self._phases = {}
        self.collector.open(bag)
        outcome = yield
        self.collector.close(bag)
        self.uses.test = None
        passed = all(self._phases.values())
        if not passed or (not outcome.excinfo and "teardown" in self._phases):
            self._tests.append((leaving_out.test_name(item), leaving_out.file_name(item.path), passed, bag))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        # The request also knows the fixtures that were asked for while the test ran.
        asked = getattr(getattr(item, "_request", None), "_fixture_defs", self._fixtures)
        used = self._fixtures if asked is self._fixtures else asked.values()
        if self.uses.test is not None:
            self.uses.test.update(self._fixtures[each] for each in used if each in self._fixtures)
            # A fixture may wrap a wider one of its own name.
            overridden = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
            self.uses.test.update(
                self._fixtures[each] for chain in overridden for each in chain[:-1] if each in self._fixtures
            )
        yield

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._phases[report.when] = self._phases.get(report.when, True) and not report.failed

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Wrapper:
        yield
        if os.getpid() == self.pid:
            self.collector.keep_survivors(self.uses.shared)
            self.uses.finish()
            self.watcher.sink = watching.Log(self.watcher, os.devnull)
            name = f"{time.time_ns()}-{process.name}.json"
            write_atomically(Path(self.folder, name), json.dumps(self._traces()).encode())

    def _traces(self) -> dict[str, Any]:
        graph = Graph(self.uses.sources, self.uses.shared)
        tests = [[test, file, passed, graph.numbers(bag)] for test, file, passed, bag in self._tests]
        traces: dict[str, Any] = {"facts": graph.facts, "links": graph.links, "tests": tests}
        if process.name == process.MAIN:
            traces["collection"] = {
                "files": {path: graph.number(bag) for path, bag in self._files.items()},
                "walk": graph.numbers(self.uses.walk),
                "broken": sorted(self._broken),
                "is_finished": self._has_collected,
                **leaving_out.collected,
            }
        graph.finish()
        return traces


_recorder: Recorder | None = None


def begin(name: str, options: dict[str, Any]) -> None:
    global _recorder
    if watching.watcher:
        _recorder = _recorder or Recorder(watching.watcher, options)
        _recorder.take_over()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    if _recorder:
        pluginmanager.register(_recorder, "nox-layers-tracer")
