"""The controller's side of forked workers. It starts no thread, so it can fork again after a crash."""

from __future__ import annotations

import contextlib
import functools
import os
import selectors
import sys
import time
import warnings
from types import SimpleNamespace
from typing import Any

import pytest
from xdist.workermanage import NodeManager, WorkerController

from nox_layers.plugin.workers import neighbours
from nox_layers.plugin.workers.controller import Controller
from nox_layers.plugin.workers.wire import Wire
from nox_layers.plugin.workers.worker import Birth, Forked
from nox_layers.system.forks import NO_HANG, fork

# Waking for every quick test would take CPU from the workers.
_NAP = 0.006
_CHECK_EVERY = 0.25


class _Node(WorkerController):  # type: ignore[misc]
    def __init__(self, manager: NodeManager, spec: Any) -> None:
        info = {"version": sys.version, "version_info": tuple(sys.version_info), "executable": sys.executable}
        info |= {"platform": sys.platform, "cwd": os.getcwd()}
        gateway = SimpleNamespace(id=spec.id, spec=spec, _rinfo=lambda: SimpleNamespace(**info))
        super().__init__(manager, gateway, manager.config, None)
        self.workerinfo = {**info, "sysplatform": sys.platform}
        self.status: int | None = None
        self.is_idle = False

    def start(self, seed: int, siblings: list[_Node]) -> None:
        self.config.hook.pytest_configure_node(node=self)
        factory = getattr(self.config, "_tmp_path_factory", None)
        basetemp = factory.getbasetemp() / f"popen-{self.gateway.id}" if factory else None
        commands, events = os.pipe(), os.pipe()
        self.wire, theirs = Wire(events[0], commands[1]), Wire(commands[0], events[1])
        sys.stdout.flush()
        sys.stderr.flush()
        self.pid = fork()
        if self.pid == 0:
            for node in (self, *siblings):
                node.wire.close()
            report_size = len(vars(pytest.TestReport("", ("", None, ""), {}, "passed", None, "call")))
            raise Forked(Birth(theirs, self.workerinput, basetemp, seed, report_size))
        theirs.close()

    def sendcommand(self, name: str, **kwargs: Any) -> None:
        self.wire.send({"runtests": kwargs.get("indices"), "shutdown": [None], "release": [-1]}[name])

    def wait(self, flags: int = 0) -> int | None:
        if self.status is None:
            pid, status = os.waitpid(self.pid, flags)
            self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status


class _Forker(NodeManager):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, seed: int) -> None:
        super().__init__(config)
        self._seed = seed
        self._nodes: list[_Node] = []

    def setup_node(self, spec: Any, *unused: object) -> _Node:
        node = _Node(self, spec)
        node.start(self._seed + len(self._nodes), self._nodes)
        self._nodes.append(node)
        return node

    def teardown_nodes(self) -> None:
        for node in self._nodes:
            node.wire.close()
        for node in self._nodes:
            node.wait()


class ForkController(Controller):
    def __init__(self, session: pytest.Session, count: int, dist: str, seed: int) -> None:
        super().__init__(session, ["popen"] * count, dist)
        self.nodemanager = _Forker(self.config, seed)
        self._items = session.items
        self._checked = time.monotonic()
        self._released = False
        # With very quick tests, these hook calls would be most of our work.
        self._routine = neighbours.listeners_to_routine(self.config)

    def exit_status(self, node: _Node) -> int | None:
        return node.wait()

    def loop_once(self) -> None:
        nodes = {node.wire.incoming: node for node in self._active_nodes}
        # A test's own fork can keep a dead worker's pipe open.
        dead = []
        if time.monotonic() > self._checked + _CHECK_EVERY:
            self._checked = time.monotonic()
            dead = [fd for fd, node in nodes.items() if node.wait(NO_HANG) is not None]
        with selectors.DefaultSelector() as selector:
            for fd in nodes:
                selector.register(fd, selectors.EVENT_READ)
            ready = [key.fd for key, _ in selector.select(0 if dead else _CHECK_EVERY)]
        for fd in {*ready, *dead}:
            node = nodes[fd]
            messages = node.wire.receive() if fd in ready else None
            if messages is None:
                node._down = True
                self.worker_errordown(node, "Not properly terminated")
            for events in messages or ():
                for name, *details in events:
                    getattr(self, f"_on_{name}")(node, *details)
        if self.sched.tests_finished:
            self.triggershutdown()
        if not self._released and all(node.is_idle for node in self._active_nodes):
            self._released = True
            for node in self._active_nodes:
                node.sendcommand("release")
        elif self.sched.all_are_stocked:
            time.sleep(_NAP)

    def _on_ready(self, node: _Node) -> None:
        self.worker_workerready(node, node.workerinfo)
        self.worker_collectionfinish(node, self._ids)

    def _on_logstart(self, node: _Node, nodeid: str, location: Any) -> None:
        if self._routine is None:
            self.worker_logstart(node, nodeid, location)

    def _on_logfinish(self, node: _Node, nodeid: str, location: Any) -> None:
        self.worker_logfinish(node, nodeid, location)

    def _on_passed(self, node: _Node, index: int, fields: dict[str, Any]) -> None:
        if "_id" in fields:  # Since pytest 9.2 an object, of which we have the same.
            fields["_id"] = self._items[index].id
        report = pytest.TestReport.__new__(pytest.TestReport)
        vars(report).update(fields)
        if self._routine is None or report.when == "call" or report.sections or report.outcome != "passed":
            self._deliver(node, index, report)
        else:
            vars(report)["worker_id"] = node.gateway.id
            for listener in self._routine:
                listener(report)

    def _on_report(self, node: _Node, index: int, data: dict[str, Any]) -> None:
        self._deliver(
            node, index, self.config.hook.pytest_report_from_serializable(config=self.config, data=data)
        )

    def _deliver(self, node: _Node, index: int, report: Any) -> None:
        report.item_index, report.worker_id, report.testrun_uid = (
            index,
            node.gateway.id,
            self.nodemanager.testrunuid,
        )
        self.worker_testreport(node, report)

    def _on_complete(self, node: _Node, index: int, duration: float) -> None:
        self.sched.mark_test_complete(node, index, duration)

    def _on_warning(
        self, node: _Node, text: str, module: str, name: str, file: str, line: int, *where: Any
    ) -> None:
        category = _category(module, name)
        self.worker_warning_recorded(warnings.WarningMessage(text, category, file, line), *where)

    def _on_error(self, node: _Node, text: str) -> None:
        self.error(node, text)

    def _on_idle(self, node: _Node, why: str) -> None:
        node.is_idle = True
        if why:
            self.halt(why)

    def _on_finished(self, node: _Node, output: dict[str, Any]) -> None:
        node._down, node.workeroutput = True, output
        self.worker_workerfinished(node)


@functools.cache
def _category(module: str, name: str) -> type[Warning]:
    """The class itself if we have it. Importing the project's code for it could do anything."""
    with contextlib.suppress(KeyError, AttributeError):
        return getattr(sys.modules[module], name)  # type: ignore[no-any-return]
    return type(name.rpartition(".")[2], (Warning,), {"__module__": module})
